#include "server/storage/custom_handler_runner.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "kernels/repeat_index.h"
#include "net/wire/buffer_pool.h"
#include "server/runtime/user_code.h"

namespace rowfleet {
namespace {

absl::Status CallHandler(const HandlerFunction& function, const ShardTable& table,
                         const Handler& handler, std::span<const int64_t> ids, std::byte* rows,
                         const std::byte* values) {
  Shape shape = table.spec.shape;
  shape[0] = std::ssize(ids);
  const DType dtype = table.spec.dtype;
  const HandlerCall call{table.spec.name,
                         handler.parameters,
                         ids,
                         {rows, dtype, shape},
                         values == nullptr ? TensorView() : TensorView(values, dtype, shape)};
  return CallUserCode(Cat("the handler ", handler.name), [&] { function(call); });
}

// The first position of each id, those with the most repeats first. So the ids that have an nth
// value are always the first few.
std::vector<Position> MostRepeatedFirst(const RepeatIndex& repeats, size_t count) {
  std::vector<Position> remaining(count, 1);
  std::vector<Position> firsts;
  for (Position at = count; at-- > 0;) {
    if (repeats.Next(at) != RepeatIndex::kEnd) remaining[at] += remaining[repeats.Next(at)];
  }
  for (Position at = 0; at < count; ++at) {
    if (!repeats.IsRepeat(at)) firsts.push_back(at);
  }
  std::ranges::stable_sort(firsts, std::greater(), [&](Position at) { return remaining[at]; });
  return firsts;
}

// Row i of `out` becomes the sum or the mean of the values of the id at firsts[i].
absl::Status CombineValues(const PushedRows& pushed, const RepeatIndex& repeats,
                           std::span<const Position> firsts, Repeats how, const RowArray& out) {
  std::vector<LocalRow> places(pushed.rows.size());
  for (int64_t i = 0; i < std::ssize(firsts); ++i) {
    for (Position at = firsts[i]; at != RepeatIndex::kEnd; at = repeats.Next(at)) {
      places[at] = LocalRow{i};
    }
  }
  RF_ASSIGN_OR_RETURN(const UpdateRule rule, UpdateRule::From({"row = value", {}, how}, out.dtype));
  RowVersions versions;
  ThreadPool this_thread(1);
  ApplyUpdate({rule, out, {}, &versions, places, pushed.values}, this_thread);
  return absl::OkStatus();
}

absl::StatusOr<CustomHandlerResult> PushOnCopies(const ShardTable& table, const Handler& handler,
                                                 const PushedRows& pushed) {
  RF_RETURN_IF_ERROR(UpdateRule::From(handler, table.spec.dtype).status());
  if (pushed.rows.empty()) return CustomHandlerResult();
  RepeatIndex repeats;
  repeats.Build(pushed.rows);
  std::vector<Position> due = MostRepeatedFirst(repeats, pushed.rows.size());

  const ArraySpec& array = table.values();
  const size_t row_bytes = array.row_bytes();
  std::vector<std::byte> copies(due.size() * row_bytes);
  const Buffer values(due.size() * row_bytes);
  std::vector<int64_t> ids;
  std::vector<LocalRow> rows;
  for (const Position at : due) {
    ids.push_back(pushed.ids[at]);
    rows.push_back(pushed.rows[at]);
  }
  RF_RETURN_IF_ERROR(table.store->Gather(kValuesArray, array.PlainLookup(rows, copies.data())));

  if (table.rule.combines()) {
    const RowArray combined{values.data(), array.dtype, std::ssize(due), array.row_elements};
    RF_RETURN_IF_ERROR(CombineValues(pushed, repeats, due, table.rule.repeats, combined));
    RF_RETURN_IF_ERROR(
        CallHandler(*table.custom_push, table, handler, ids, copies.data(), values.data()));
    due.clear();
  }
  for (; !due.empty(); std::erase(due, RepeatIndex::kEnd)) {
    for (size_t i = 0; i < due.size(); ++i) {
      std::memcpy(values.data() + i * row_bytes, pushed.values[due[i]], row_bytes);
      due[i] = repeats.Next(due[i]);
    }
    RF_RETURN_IF_ERROR(CallHandler(*table.custom_push, table, handler,
                                   std::span(ids).first(due.size()), copies.data(), values.data()));
  }
  return CustomHandlerResult{absl::OkStatus(), std::move(rows), std::move(copies)};
}

}  // namespace

CustomHandlerResult RunCustomPushHandler(const ShardTable& table, const PushedRows& pushed,
                                         std::optional<double> learning_rate) {
  absl::StatusOr<CustomHandlerResult> result =
      PushOnCopies(table, table.PushHandlerWith(learning_rate), pushed);
  return result.ok() ? *std::move(result) : CustomHandlerResult{result.status()};
}

absl::Status RunCustomPullHandler(const ShardTable& table, std::span<const int64_t> ids,
                                  std::byte* rows) {
  if (ids.empty()) return absl::OkStatus();
  return CallHandler(*table.custom_pull, table, table.spec.pull_handler, ids, rows, nullptr);
}

}  // namespace rowfleet
