#include "server/replica/validated_write.h"

#include <cmath>

#include "base/status.h"
#include "net/wire/session_protocol.h"
#include "server/replica/state_codec.h"

namespace rowfleet {
namespace {

using v1::RowsRequest;

enum WritePart { kIdsPart = 1, kRowsPart, kCustomRowsPart, kCustomValuesPart };

std::optional<double> LearningRateOf(const RowsRequest::Header& header) {
  return header.has_learning_rate() ? std::optional(header.learning_rate()) : std::nullopt;
}

}  // namespace

absl::StatusOr<StepTicket> TicketOf(const RowsRequest::Header& header) {
  const RowsRequest::Step& step = header.step();
  const std::string role = CanonicalRole(step.role());
  RF_RETURN_IF_ERROR(CheckName("role name", role));
  if (header.client_id() == 0) return InvalidArgument("a step needs the client id of a session");
  if (step.number() < 0) return InvalidArgument("the step's number is ", step.number());
  if (step.rank() < 0 || step.rank() >= step.world_size() || step.world_size() > kMaxWorldSize) {
    return InvalidArgument("the step has rank ", step.rank(), " and world size ",
                           step.world_size());
  }
  return StepTicket{.group = {TableId{header.table_id()}, step.job_id(), role, step.world_size()},
                    .rank = step.rank(),
                    .client = ClientId{header.client_id()},
                    .sequence = header.sequence(),
                    .number = step.number(),
                    .learning_rate = LearningRateOf(header)};
}

absl::StatusOr<std::shared_ptr<ValidatedWrite>> ValidatedWrite::Check(ReceivedRequest request,
                                                                      ResolvedRows target,
                                                                      MemoryBudget& budget) {
  auto write = std::make_shared<ValidatedWrite>();
  write->request_ = std::move(request);
  write->target_ = std::move(target);
  RF_RETURN_IF_ERROR(write->MakeMutation([&](uint64_t bytes) { return budget.Hold(bytes); }));
  return write;
}

absl::Status ValidatedWrite::MakeMutation(const Reserver& reserve) {
  const RowsRequest::Header& header = request_.header;
  if (header.operation() == RowsRequest::OPERATION_AWAIT_STEP) {
    constexpr size_t kMaxReasonBytes = 4096;
    RF_ASSIGN_OR_RETURN(const StepTicket ticket, TicketOf(header));
    const std::string& reason = header.step().withdraw();
    mutation_ = AbortStep{ticket, reason.size() <= kMaxReasonBytes ? reason : Quote(reason),
                          header.step().highest_used()};
    return absl::OkStatus();
  }
  const size_t row_bytes = target_.spec().row_bytes();
  RF_RETURN_IF_ERROR(CheckBytesPerId(request_, target_, row_bytes));
  const bool assigns = header.operation() == RowsRequest::OPERATION_ASSIGN;
  if (assigns && (header.has_step() || header.has_learning_rate())) {
    return InvalidArgument("an assign has no step and no learning rate");
  }
  if (std::isnan(header.learning_rate())) return InvalidArgument("the learning rate is nan");
  if (header.acknowledged() > header.sequence()) {
    return InvalidArgument("sequence ", header.sequence(), " acknowledges itself");
  }
  if (header.has_step()) return MakeStepMutation(reserve);
  PointAtValues();
  mutation_ =
      WriteRows{.id = {ClientId{header.client_id()}, header.sequence(), header.chunk(), table()},
                .acknowledged = header.acknowledged(),
                .state = header.state(),
                .row_bytes = row_bytes,
                .route = assigns ? WriteRows::Route::kAssign : WriteRows::Route::kThroughHandler,
                .learning_rate = LearningRateOf(header),
                .pushed = {target_.ids, target_.rows, values_}};
  return absl::OkStatus();
}

void ValidatedWrite::PointAtValues() {
  const size_t row_bytes = target_.spec().row_bytes();
  values_.resize(target_.rows.size());
  PieceReader reader(request_.rows);
  for (const std::byte*& value : values_) {
    value = reader.TakeContiguous(row_bytes);
    if (value != nullptr) continue;
    value = joined_values_.emplace_back(row_bytes).data();
    reader.CopyTo(joined_values_.back().data(), row_bytes);
  }
}

absl::Status ValidatedWrite::MakeStepMutation(const Reserver& reserve) {
  const uint32_t chunk = request_.header.chunk();
  const uint32_t chunks = request_.header.step().chunks();
  RF_ASSIGN_OR_RETURN(const StepTicket ticket, TicketOf(request_.header));
  if (chunk >= chunks) return InvalidArgument("chunk ", chunk, " is outside [0, ", chunks, ")");
  const size_t bytes = TotalBytes(request_.rows);
  RF_ASSIGN_OR_RETURN(MemoryBudget::Reservation reservation,
                      Annotate(reserve(BufferedRows::MemoryFor(target_.ids.size(), bytes)),
                               "cannot hold the step"));
  const auto buffered = std::make_shared<BufferedRows>();
  buffered->reservation.emplace(std::move(reservation));
  buffered->ids = std::move(target_.ids);
  buffered->rows = std::move(target_.rows);
  buffered->values = Buffer(bytes);
  PieceReader(request_.rows).CopyTo(buffered->values.data(), bytes);
  mutation_ = AddStepRows{ticket, request_.header.acknowledged(), chunk, chunks, buffered};
  return absl::OkStatus();
}

bool ValidatedWrite::goes_through_handler() const {
  return request_.header.operation() == RowsRequest::OPERATION_PUSH;
}

Shard::Applied ValidatedWrite::ApplyTo(Shard& shard, const ShardTable* expected) const {
  Shard::Applied applied =
      shard.Apply(mutation_, custom_result_ ? &*custom_result_ : nullptr, expected);
  if (!applied.is_stale) mutation_ = {};
  return applied;
}

void ValidatedWrite::Pack() {
  v1::LogEntry entry;
  RowsRequest::Header& header = *entry.mutable_write()->mutable_header();
  header = request_.header;
  header.set_row_bytes(target_.spec().row_bytes());
  if (custom_result_)
    *entry.mutable_write()->mutable_code_outcome() = ToProto(custom_result_->status);
  Add(entry);
  parts.push_back(request_.ids);
  parts.push_back(request_.rows);
  for (const InFrame& frame : request_.frames) owners->push_back(frame.owner);
  if (!custom_result_) return;
  AddCopy<LocalRow>(custom_result_->rows);
  AddCopy<std::byte>(custom_result_->values);
}

absl::StatusOr<std::shared_ptr<ValidatedWrite>> ValidatedWrite::Unpack(
    const v1::LogEntry::Write& write, const LogPayload& payload, const Shard& shard,
    MemoryBudget& budget) {
  auto unpacked = std::make_shared<ValidatedWrite>();
  ReceivedRequest& request = unpacked->request_;
  request.header = write.header();
  request.ids = payload.parts.at(kIdsPart);
  request.rows = payload.parts.at(kRowsPart);
  unpacked->owners = payload.owners;
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr table,
                      shard.FindTable(TableId{request.header.table_id()}));
  RF_ASSIGN_OR_RETURN(unpacked->target_, Resolve(request, table));
  RF_RETURN_IF_ERROR(unpacked->MakeMutation([&](uint64_t bytes) { return budget.Take(bytes); }));
  if (write.has_code_outcome()) {
    unpacked->custom_result_ = {FromProto(write.code_outcome()),
                                payload.CopyOf<LocalRow>(kCustomRowsPart),
                                payload.CopyOf<std::byte>(kCustomValuesPart)};
  }
  return unpacked;
}

}  // namespace rowfleet
