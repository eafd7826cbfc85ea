#include "server/replica/validated_write.h"

#include <cmath>

#include "base/status.h"
#include "net/wire/narrow_rows.h"
#include "net/wire/session_protocol.h"
#include "server/replica/state_codec.h"
#include "server/storage/keyed_row_store.h"

namespace rowfleet {
namespace {

using v1::RowsRequest;

enum WritePart { kIdsPart = 1, kRowsPart, kCustomRowsPart, kCustomValuesPart, kCustomIdsPart };

std::optional<double> LearningRateOf(const RowsRequest::Header& header) {
  return header.has_learning_rate() ? std::optional(header.learning_rate()) : std::nullopt;
}

WriteRows::Route RouteOf(const RowsRequest::Header& header, bool only_expired) {
  if (header.operation() == RowsRequest::OPERATION_PUSH) return WriteRows::Route::kThroughHandler;
  if (header.operation() == RowsRequest::OPERATION_ASSIGN) return WriteRows::Route::kAssign;
  return only_expired ? WriteRows::Route::kEraseIfExpired : WriteRows::Route::kErase;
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
                                                                      ServerContext& server) {
  auto write = std::make_shared<ValidatedWrite>();
  write->request_ = std::move(request);
  write->target_ = std::move(target);
  if (write->target_.table->spec.keyed) write->unix_ms_ = UnixMillis();
  RF_RETURN_IF_ERROR(write->MakeMutation(Copy::kPrimary, server));
  return write;
}

absl::StatusOr<std::shared_ptr<ValidatedWrite>> ValidatedWrite::Expire(const Shard::TablePtr& table,
                                                                       std::vector<int64_t> keys,
                                                                       ServerContext& server) {
  auto write = std::make_shared<ValidatedWrite>();
  ReceivedRequest& request = write->request_;
  request.header.set_operation(RowsRequest::OPERATION_ERASE);
  request.header.set_table_id(Raw(table->id));
  const auto owner = std::make_shared<const std::vector<int64_t>>(std::move(keys));
  request.ids = {std::as_bytes(std::span(*owner))};
  request.frames.push_back({{}, owner});
  write->unix_ms_ = UnixMillis();
  write->only_expired_ = true;
  RF_ASSIGN_OR_RETURN(write->target_, Resolve(request, table));
  RF_RETURN_IF_ERROR(write->MakeMutation(Copy::kPrimary, server));
  return write;
}

absl::Status ValidatedWrite::MakeMutation(Copy copy, ServerContext& server) {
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
  const bool erases = header.operation() == RowsRequest::OPERATION_ERASE;
  if (erases) {
    RF_RETURN_IF_ERROR(target_.table->CheckKeyed());
    if (TotalBytes(request_.rows) > 0 || !header.state().empty())
      return InvalidArgument("an erase has no rows, and removes keys with all their state");
  } else {
    RF_RETURN_IF_ERROR(CheckValues());
  }
  if (!goes_through_handler() && (header.has_step() || header.has_learning_rate())) {
    return InvalidArgument(erases ? "an erase" : "an assign", " has no step and no learning rate");
  }
  if (std::isnan(header.learning_rate())) return InvalidArgument("the learning rate is nan");
  if (header.acknowledged() > header.sequence()) {
    return InvalidArgument("sequence ", header.sequence(), " acknowledges itself");
  }
  RoomClaim room;
  if (KeyedRowStore* keyed = target_.table->store->keyed();
      keyed && copy == Copy::kPrimary && !erases) {
    RF_ASSIGN_OR_RETURN(room, keyed->MakeRoomFor(target_.ids));
  }
  if (header.has_step()) return MakeStepMutation(copy, server, std::move(room));
  if (!erases) values_ = TakeValues(*server.buffers, /*is_kept=*/false);
  mutation_ =
      WriteRows{.id = {ClientId{header.client_id()}, header.sequence(), header.chunk(), table()},
                .acknowledged = header.acknowledged(),
                .state = header.state(),
                .row_bytes = row_bytes,
                .route = RouteOf(header, only_expired_),
                .learning_rate = LearningRateOf(header),
                .pushed = {target_.ids, target_.rows, values_.rows},
                .unix_ms = unix_ms_,
                .room = std::move(room)};
  return absl::OkStatus();
}

absl::Status ValidatedWrite::CheckValues() const {
  const size_t row_bytes = target_.spec().row_bytes();
  const auto narrow = static_cast<DType>(request_.header.rows_dtype());
  if (request_.header.rows_dtype() == 0) return CheckBytesPerId(request_, target_, row_bytes);
  if (!goes_through_handler()) return InvalidArgument("only a push has rows of another dtype");
  RF_RETURN_IF_ERROR(CheckNarrowing(target_.spec().dtype, narrow));
  return CheckBytesPerId(request_, target_, row_bytes / 2);
}

RowValues ValidatedWrite::TakeValues(BufferPool& buffers, bool is_kept) const {
  constexpr size_t kReadBufferBytes = 64 << 10;  // The smallest message can pin one of gRPC's.
  const size_t row_bytes = target_.spec().row_bytes();
  const size_t bytes = target_.rows.size() * row_bytes;
  const bool widens = request_.header.rows_dtype() != 0;
  PieceReader reader(request_.rows);
  if (widens || (is_kept && bytes < kReadBufferBytes)) {
    Buffer copy = buffers.Take(bytes);
    if (widens) {
      Widen(reader, static_cast<DType>(request_.header.rows_dtype()), bytes / sizeof(float),
            copy.data());
    } else {
      reader.CopyTo(copy.data(), bytes);
    }
    return RowValues::In(std::move(copy), target_.rows.size(), row_bytes);
  }
  RowValues values{std::vector<const std::byte*>(target_.rows.size())};
  if (is_kept) {
    values.owners = *owners;
    for (const InFrame& frame : request_.frames) values.owners.push_back(frame.owner);
  }
  for (const std::byte*& value : values.rows) {
    value = reader.TakeContiguous(row_bytes);
    if (value != nullptr) continue;
    const auto joined = std::make_shared<Buffer>(row_bytes);
    reader.CopyTo(joined->data(), row_bytes);
    value = joined->data();
    values.owners.push_back(joined);
  }
  return values;
}

absl::Status ValidatedWrite::MakeStepMutation(Copy copy, ServerContext& server, RoomClaim room) {
  const uint32_t chunk = request_.header.chunk();
  const uint32_t chunks = request_.header.step().chunks();
  RF_ASSIGN_OR_RETURN(const StepTicket ticket, TicketOf(request_.header));
  if (chunk >= chunks) return InvalidArgument("chunk ", chunk, " is outside [0, ", chunks, ")");
  const size_t bytes = target_.ids.size() * target_.spec().row_bytes();
  const size_t memory = BufferedRows::MemoryFor(target_.ids.size(), bytes);
  const auto buffered = std::make_shared<BufferedRows>();
  if (copy == Copy::kPrimary) {
    RF_ASSIGN_OR_RETURN(MemoryBudget::Reservation held,
                        Annotate(server.budget.Hold(memory), "cannot hold the step"));
    buffered->reservation.emplace(std::move(held));
  } else {
    buffered->reservation.emplace(server.budget.Take(memory));
  }
  buffered->room = std::move(room);
  buffered->values = TakeValues(*server.buffers, /*is_kept=*/true);
  buffered->row_bytes = target_.spec().row_bytes();
  buffered->ids = std::move(target_.ids);
  buffered->rows = std::move(target_.rows);
  mutation_ =
      AddStepRows{ticket, request_.header.acknowledged(), chunk, chunks, buffered, unix_ms_};
  return absl::OkStatus();
}

bool ValidatedWrite::goes_through_handler() const {
  return request_.header.operation() == RowsRequest::OPERATION_PUSH;
}

void ValidatedWrite::Pack() {
  v1::LogEntry entry;
  RowsRequest::Header& header = *entry.mutable_write()->mutable_header();
  header = request_.header;
  header.set_row_bytes(target_.spec().row_bytes());
  entry.mutable_write()->set_unix_ms(unix_ms_);
  entry.mutable_write()->set_only_expired(only_expired_);
  if (custom_result_)
    *entry.mutable_write()->mutable_code_outcome() = ToProto(custom_result_->status);
  Add(entry);
  parts.push_back(request_.ids);
  parts.push_back(request_.rows);
  for (const InFrame& frame : request_.frames) owners->push_back(frame.owner);
  if (!custom_result_) return;
  AddCopy<LocalRow>(custom_result_->rows);
  AddCopy<std::byte>(custom_result_->values);
  if (target_.table->spec.keyed) AddCopy<int64_t>(custom_result_->ids);
}

absl::StatusOr<std::shared_ptr<ValidatedWrite>> ValidatedWrite::Unpack(v1::LogEntry::Write write,
                                                                       const LogPayload& payload,
                                                                       const Shard& shard,
                                                                       ServerContext& server) {
  auto unpacked = std::make_shared<ValidatedWrite>();
  ReceivedRequest& request = unpacked->request_;
  request.header = std::move(*write.mutable_header());
  request.ids = payload.parts.at(kIdsPart);
  request.rows = payload.parts.at(kRowsPart);
  unpacked->owners = payload.owners;
  unpacked->unix_ms_ = write.unix_ms();
  unpacked->only_expired_ = write.only_expired();
  RF_ASSIGN_OR_RETURN(const Shard::TablePtr table,
                      shard.FindTable(TableId{request.header.table_id()}));
  RF_ASSIGN_OR_RETURN(unpacked->target_, Resolve(request, table));
  RF_RETURN_IF_ERROR(unpacked->MakeMutation(Copy::kBackup, server));
  if (write.has_code_outcome()) {
    unpacked->custom_result_ = {
        FromProto(write.code_outcome()), payload.CopyOf<LocalRow>(kCustomRowsPart),
        payload.CopyOf<std::byte>(kCustomValuesPart),
        table->spec.keyed ? payload.CopyOf<int64_t>(kCustomIdsPart) : std::vector<int64_t>()};
  }
  return unpacked;
}

}  // namespace rowfleet
