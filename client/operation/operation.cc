#include "client/operation/operation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/status.h"
#include "client/operation/partial_sums.h"
#include "client/operation/request_rows.h"
#include "kernels/repeat_index.h"
#include "kernels/rows.h"

namespace rowfleet {
namespace {

absl::Status AnnotateWithCall(const Operation& operation, const absl::Status& status) {
  if (status.ok() || operation.kind == Operation::Kind::kGraph) return status;
  constexpr std::array kVerbs = {
      "pull from ",        "read from ",         "push to ",    "assign to ", "count in ",
      "pooled pull from ", "push to ",           "nearest in ", "",           "look for keys in ",
      "erase from ",       "count the keys of ", "scan of "};
  const TableHandle& table = *operation.table;
  return Annotate(status, kVerbs[static_cast<size_t>(operation.kind)],
                  table.state.empty() ? "" : Cat("the state ", Quote(table.state), " of "),
                  Quote(table.name));
}

absl::Status ValidateOperation(const Operation& operation, Generation generation) {
  const TableHandle& table = *operation.table;
  if (table.generation != generation) return InvalidArgument("the table is of another fleet");
  const bool pools = operation.kind == Operation::Kind::kPullPooled;
  if (!table.state.empty() && (pools || operation.kind == Operation::Kind::kPull ||
                               operation.kind == Operation::Kind::kPush)) {
    return InvalidArgument("a handler's state is reached by read and assign");
  }
  if (operation.kind >= Operation::Kind::kContains && !table.keyed()) {
    return InvalidArgument(
        "only a keyed table has this call; this one has a row for each id in [0, ", table.shape[0],
        ")");
  }
  if (operation.ids.size() >= RepeatIndex::kEnd) {
    return InvalidArgument("a call takes fewer than 2^32 ids, and this has ", operation.ids.size());
  }
  if (const int64_t step = operation.options.step.value_or(0); step < 0) {
    return InvalidArgument("the step's number is ", step, ", and cannot be negative");
  }
  if (const double rate = operation.options.learning_rate.value_or(0);
      !std::isfinite(rate) || rate < 0) {
    return InvalidArgument("the learning rate is ", rate, ", and must be finite and not negative");
  }
  if (pools) RF_RETURN_IF_ERROR(CheckBags(operation.bags, table.dtype));
  RF_RETURN_IF_ERROR(operation.status);
  RF_RETURN_IF_ERROR(CheckEncoding(operation));
  return table.policy.CheckIds(operation.ids);
}

}  // namespace

Operation Operation::Fetch(Kind kind, std::shared_ptr<const TableHandle> table,
                           std::span<const int64_t> ids, const MutableTensorView& out) {
  absl::Status status = CheckRows(out, std::ssize(ids), table->dtype, table->shape);
  return {kind, std::move(table), ids, out.data(), nullptr, std::move(status)};
}

Operation Operation::Send(Kind kind, std::shared_ptr<const TableHandle> table,
                          std::span<const int64_t> ids, const TensorView& values,
                          const PushOptions& options) {
  // A trainer with no rows need not find an empty buffer of the right dtype.
  const bool nothing = ids.empty() && values.size() == 0 && values.shape().empty();
  absl::Status status =
      nothing ? absl::OkStatus() : CheckRows(values, std::ssize(ids), table->dtype, table->shape);
  return {kind, std::move(table), ids, nullptr, values.data(), std::move(status), 0, options};
}

Operation Operation::Pool(std::shared_ptr<const TableHandle> table, const Bags& bags,
                          const MutableTensorView& out) {
  absl::Status status =
      Annotate(CheckRows(out, std::ssize(bags.offsets), table->dtype, table->shape),
               "with one row for each bag");
  return {Kind::kPullPooled,
          std::move(table),
          bags.ids,
          out.data(),
          nullptr,
          std::move(status),
          0,
          {},
          bags};
}

Operation Operation::Inquire(Kind kind, std::shared_ptr<const TableHandle> table,
                             Inquiry& inquiry) {
  inquiry.replies.assign(table->policy.partitions(), {});
  return {.kind = kind, .table = std::move(table), .inquiry = &inquiry};
}

size_t Operation::sent_row_bytes() const {
  if (kind == Kind::kPullPooled) return sizeof(BagTerm);
  if (!sends_rows()) return 0;
  return table->row_elements * SizeOf(options.wire_dtype.value_or(table->dtype));
}

DType Operation::fetched_dtype() const {
  return kind == Kind::kPullPooled ? ExactDType(table->dtype) : table->dtype;
}

size_t Operation::fetched_row_bytes() const {
  if (kind == Kind::kContains) return 1;
  return out == nullptr ? 0 : table->row_elements * SizeOf(fetched_dtype());
}

void Operation::Prepare() {
  if (options.step) step = std::make_shared<StepProgress>(table->policy.partitions());
  if (kind != Kind::kPullPooled) return;
  sums = std::make_shared<PartialSums>(std::exchange(bags, {}), *table, out);
  values = sums->terms();
  out = sums->data();
}

absl::Status Operation::Check(Generation generation) const {
  return AnnotateWithCall(*this, ValidateOperation(*this, generation));
}

absl::Status Operation::Result() const {
  // Only some failures can leave a write partly applied without saying so. A step's error already
  // names the partitions that applied it, and a bad request is refused by every partition.
  if (status.ok() || sequence == 0 || step != nullptr || absl::IsNotFound(status) ||
      absl::IsInvalidArgument(status)) {
    return AnnotateWithCall(*this, status);
  }
  return AnnotateWithCall(
      *this, {status.code(),
              Cat(status.message(), " (some rows may have been changed,", " none of them twice)")});
}

void LinkBatchTables(std::span<Operation> batch) {
  if (batch.size() < 2) return;
  std::set<TableId> tables;
  for (const Operation& operation : batch) {
    if (!operation.ids.empty() || operation.step != nullptr) tables.insert(operation.table->id);
  }
  for (Operation& operation : batch) {
    if (!operation.writes()) continue;
    std::ranges::remove_copy(tables, std::back_inserter(operation.other_tables),
                             operation.table->id);
  }
}

absl::Status ResultOf(std::span<const Operation> batch) {
  absl::Status first;
  for (const Operation& operation : batch) {
    // A deleted table also fails the batch's other writes, but only its own error names it.
    if (absl::IsNotFound(operation.status)) return operation.Result();
    first.Update(operation.Result());
  }
  return first;
}

}  // namespace rowfleet
