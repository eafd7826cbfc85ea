#include "client/execution/partition_stream.h"

#include <cstring>

#include "base/status.h"
#include "client/execution/mapped_read.h"
#include "client/operation/partial_sums.h"
#include "client/operation/request_rows.h"
#include "net/discovery/discovery.h"

namespace rowfleet {
namespace {

using v1::RowsRequest;

constexpr size_t kMaxBytesInFlight = 4 << 20;
constexpr size_t kMaxChunksInFlight = 256;

}  // namespace

PartitionStream::PartitionStream(const ExecutionContext& context, int partition,
                                 ConnectionSet::Stream& stream)
    : context_(context),
      partition_(partition),
      stream_(stream.call),
      server_(stream.server),
      retry_(context.options.outage_timeout) {
  if (stream_ != nullptr && server_ != context_.resolver.Find(partition).server) stream_.reset();
}

PartitionStream::~PartitionStream() {
  // If an exception left chunks unanswered, their replies must not reach the next user of the
  // connection.
  if (!pending_.empty()) stream_.reset();
}

void PartitionStream::Add(Operation& operation, std::vector<Position> positions) {
  PartitionRequest& request =
      requests_.emplace_back(PartitionRequest{&operation, std::move(positions)});
  if (operation.sums != nullptr) request.sums = operation.sums->ReserveRows(request.positions);
}

void PartitionStream::Advance() {
  if (stream_ != nullptr && !pending_.empty()) {
    if (const std::optional<InFrame> frame = stream_->TakeReply()) {
      const absl::Status status = Receive(*frame);
      if (absl::IsUnavailable(status)) {
        OnStreamEnded(status);
      } else if (!status.ok()) {
        return FailAll(status);
      }
    } else if (const std::optional<absl::Status> outcome = stream_->outcome()) {
      OnStreamEnded(*outcome);
    }
  }
  // A request that the cache has served whole leaves nothing to wait for, so the next follows.
  for (size_t planned = SIZE_MAX; std::exchange(planned, next_request_) != next_request_;)
    PlanNextRequest();
  if (!pending_.empty()) {
    const TableId first = requests_[pending_.front().request_index].operation->table->id;
    if (std::exchange(first_table_, first) != first) first_since_ = Clock::now();
  }
  if (sent_ == pending_.size()) return;
  // If the stream ended while the connection was idle, its outcome says nothing about these chunks.
  if (stream_ != nullptr && stream_->outcome()) stream_.reset();
  if (stream_ == nullptr && Clock::now() >= next_try_) {
    server_ = context_.resolver.Find(partition_).server;
    stream_ = std::make_unique<RowsCall>(context_.connections.channels[server_], kExchangePath);
    last_progress_ = Clock::now();
  }
  const bool has_room = bytes_in_flight_ < kMaxBytesInFlight && sent_ < kMaxChunksInFlight;
  if (stream_ != nullptr && stream_->writable() && has_room) Send();
}

void PartitionStream::PlanNextRequest() {
  if (sent_ < pending_.size() || next_request_ == requests_.size() || mapped_ != nullptr) return;
  const Operation& operation = *requests_[next_request_].operation;
  const TableHandle& table = *operation.table;
  std::shared_ptr<const Segment> segment;
  if (context_.options.same_host && IsMappable(operation)) {
    segment = context_.shm_cache.Find(
        {table.generation, context_.resolver.Find(partition_).incarnation, table.id},
        SegmentBytesOf(operation, partition_));
  }
  if (segment != nullptr && CanServeFromSegment(*segment, operation)) {
    if (!MustWait(operation)) mapped_ = std::move(segment);
  } else if (!operation.writes() || !MustWait(operation)) {
    QueueChunks();
  }
}

// Whether `operation` must wait for pending chunks of its table. A read from shared memory would
// overtake a write in flight, and a write would be seen by an earlier read that had to be resent.
bool PartitionStream::MustWait(const Operation& operation) const {
  return std::ranges::any_of(pending_, [&](const PendingChunk& pending) {
    const Operation& earlier = *requests_[pending.request_index].operation;
    return earlier.writes() != operation.writes() && earlier.ConflictsWith(operation);
  });
}

bool PartitionStream::ServeLocally() {
  if (next_request_ > 0) {
    const PartitionRequest& last = requests_[next_request_ - 1];
    if (last.cached != nullptr && last.cached->CopyHits()) return true;
  }
  const std::shared_ptr<const Segment> segment = std::move(mapped_);
  if (segment == nullptr) return false;
  const Time began = Clock::now();
  PartitionRequest& request = requests_[next_request_];
  const Operation& operation = *request.operation;
  if (ReadMapped(*segment, request, partition_)) {
    const size_t rows = request.positions.size();
    if (operation.inquiry == nullptr) {
      context_.same_host_pulls.Count(Raw(operation.table->id), began, rows,
                                     rows * operation.fetched_row_bytes());
    }
    ++next_request_;
    Finish(request);
  } else {
    QueueChunks();
  }
  return true;
}

void PartitionStream::QueueChunks() {
  if (pending_.empty()) last_progress_ = Clock::now();
  PartitionRequest& request = requests_[next_request_];
  if (const Operation& operation = *request.operation; operation.cache && !operation.writes()) {
    request.cached = std::make_unique<RowCache::Lookup>(*operation.cache, operation.ids,
                                                        request.positions, operation.out);
    if (request.positions.empty()) {
      ++next_request_;
      return Finish(request);
    }
  }
  const std::vector<PartitionRequest::Chunk> chunks =
      request.SplitIntoChunks(context_.options.chunk_bytes);
  const auto count = static_cast<uint32_t>(chunks.size());
  for (uint32_t index = 0; index < count; ++index) {
    const PartitionRequest::Chunk& chunk = chunks[index];
    pending_.push_back({next_request_, chunk, index, count,
                        chunk.positions.size() * request.operation->sent_row_bytes() +
                            chunk.targets.size() * request.operation->fetched_row_bytes()});
  }
  ++next_request_;
}

// Sends the next message. A chunk takes several messages only if the rows of one id, or the ids of
// one bag, exceed `chunk_bytes`.
void PartitionStream::Send() {
  PendingChunk& pending = pending_[sent_];
  const Operation& operation = *requests_[pending.request_index].operation;
  const size_t chunk_bytes = context_.options.chunk_bytes;
  const std::span<const Position> positions = pending.chunk.positions;
  const Inquiry* const inquiry = operation.inquiry;
  const size_t bytes_due =
      (inquiry != nullptr ? inquiry->rows.size() : positions.size() * operation.sent_row_bytes()) -
      pending.bytes_sent;
  const size_t ids_due = positions.size() - pending.ids_sent;
  const size_t bytes = std::min(bytes_due, chunk_bytes / sizeof(double) * sizeof(double));
  const size_t ids = std::min(ids_due, chunk_bytes / sizeof(int64_t));

  RowsRequest::Header header =
      RequestHeader(operation, context_.session_info, pending.index, pending.count, chunk_bytes);
  if (operation.writes())
    header.set_acknowledged(context_.sequencer.Acknowledged(operation.table->id));
  const bool more = bytes < bytes_due || ids < ids_due;
  header.set_more(more);
  std::optional<OutFrame> message = MakeMessage(pending, std::move(header), ids, bytes);
  if (!message) return;
  stream_->Write(*std::move(message));

  pending.ids_sent += ids;
  pending.bytes_sent += bytes;
  last_progress_ = Clock::now();
  if (more) return;
  ++sent_;
  bytes_in_flight_ += pending.row_bytes;
}

std::optional<OutFrame> PartitionStream::MakeMessage(PendingChunk& pending,
                                                     RowsRequest::Header header, size_t ids,
                                                     size_t bytes) {
  constexpr size_t kLeastBytesInRing = 16 << 10;
  const Operation& operation = *requests_[pending.request_index].operation;
  const RequestRows rows{operation, pending.chunk.positions, pending.bytes_sent, bytes};
  const bool suits_ring = context_.options.same_host && operation.sends_rows() && !header.more() &&
                          pending.ids_sent == 0 && bytes >= kLeastBytesInRing;
  Pieces lent;
  if (suits_ring && stream_->ring) {
    const std::optional<size_t> offset = stream_->ring->Take(bytes);
    if (!offset) return std::nullopt;
    pending.is_in_ring = true;
    rows.CopyTo(stream_->ring->data() + *offset);
    header.mutable_in_ring()->set_offset(*offset);
    header.mutable_in_ring()->set_bytes(bytes);
  } else {
    header.set_wants_ring(suits_ring);
    lent = rows.InPlace();
  }
  const bool copies = !pending.is_in_ring && lent.empty();
  RowsDraft draft = DraftRowsMessage(header, ids * sizeof(int64_t), copies ? bytes : 0,
                                     *context_.connections.buffers, std::move(lent));
  for (const Position position : pending.chunk.positions.subspan(pending.ids_sent, ids)) {
    std::memcpy(draft.ids, &operation.ids[position], sizeof(int64_t));
    draft.ids += sizeof(int64_t);
  }
  if (copies) rows.CopyTo(draft.rows);
  if (!draft.frame.tail.empty()) draft.frame.tail_owner = stream_->Loan();
  return std::move(draft.frame);
}

void PartitionStream::OpenRing(uint64_t name) {
  absl::StatusOr<PushRing> ring = PushRing::Open(context_.resolver.Find(partition_).incarnation,
                                                 name, context_.resolver.credentials().token);
  if (ring.ok() && !stream_->ring) stream_->ring = *std::move(ring);
}

absl::Status PartitionStream::Receive(const InFrame& frame) {
  RF_ASSIGN_OR_RETURN(const ReplyView reply, ParseReply(frame));
  if (absl::IsUnavailable(StatusOf(reply.header))) return StatusOf(reply.header);
  PendingChunk& pending = pending_.front();
  PartitionRequest& request = requests_[pending.request_index];
  Operation& operation = *request.operation;
  if (sent_ == 0) return Internal("a reply came before its request had been sent");
  if (reply.header.ring() != 0) OpenRing(reply.header.ring());
  if (operation.inquiry != nullptr) {
    AppendToInquiry(reply, operation.inquiry->replies[partition_], pending.bytes_received);
  } else {
    RF_RETURN_IF_ERROR(
        CopyReplyRows(reply, operation, pending.chunk.targets, pending.bytes_received));
  }
  request.CopyRepeats(pending.chunk, pending.bytes_received);
  last_progress_ = Clock::now();
  if (reply.header.more()) return absl::OkStatus();

  RecordFinalReply(reply.header, partition_, operation);
  if (pending.is_in_ring) stream_->ring->FreeOldest();
  if (request.cached != nullptr && reply.header.code() == 0)
    request.cached->Offer(pending.chunk.positions);
  const bool last = pending.index + 1 == pending.count;
  bytes_in_flight_ -= pending.row_bytes;
  pending_.pop_front();
  --sent_;
  retry_.Reset();
  context_.outages.NoteSuccess(partition_);
  if (last) Finish(request);
  return absl::OkStatus();
}

void PartitionStream::OnStreamEnded(const absl::Status& outcome) {
  // A full server may soon have room, and may hold a push that was sent before a failover.
  if (!outcome.ok() && !IsOutage(outcome) && !IsAtLimit(outcome)) return FailAll(outcome);
  const auto suspect = IsAtLimit(outcome) ? std::nullopt : std::optional(server_);
  if (const absl::Status loss = context_.resolver.NoteFailure(partition_, suspect); !loss.ok()) {
    return FailAll(loss);
  }
  const std::optional<Time> next_try =
      retry_.NextTry(context_.resolver.least_pause(), context_.outages.NoteFailure(partition_));
  if (!next_try && IsAtLimit(outcome)) return FailAll(outcome);
  if (!next_try) {
    const bool has_backups = context_.resolver.fleet().copies > 1;
    return FailAll(context_.resolver.Explain(
        partition_,
        Unavailable(has_backups ? Cat("partition ", partition_, " was unavailable") : "unreachable",
                    " for ", FormatDuration(context_.options.outage_timeout), ": ",
                    outcome.message())));
  }
  next_try_ = *next_try;
  ResetForResend();
}

void PartitionStream::ResetForResend() {
  stream_.reset();
  for (PendingChunk& pending : pending_) {
    pending.ids_sent = pending.bytes_sent = pending.bytes_received = 0;
    pending.is_in_ring = false;
    // The rows may have changed by the next reply, so their repeats are copied again.
    requests_[pending.request_index].copies_made = 0;
  }
  sent_ = bytes_in_flight_ = 0;
}

Time PartitionStream::wake_time() const {
  if (pending_.empty()) return Time::max();
  if (stream_ == nullptr) return next_try_;
  const Time limit = last_progress_ + std::min(context_.options.timeout, kLongestWait);
  return context_.resolver.fleet().copies > 1
             ? std::min(limit, After(context_.resolver.check_period()))
             : limit;
}

void PartitionStream::CheckProgress() {
  if (stream_ == nullptr || pending_.empty()) return;
  if (!context_.resolver.NoteSilence(server_, last_progress_).ok()) {
    context_.connections.channels[server_].DialAfresh();
    return ResetForResend();
  }
  const Duration timeout = std::min(context_.options.timeout, kLongestWait);
  if (Clock::now() < last_progress_ + timeout) return;
  // A server of the first release holds pushes back while it saves, so its progress counts too.
  const Address& address = context_.connections.channels[server_].address();
  const std::optional<Duration> ago =
      TimeSinceSaving(address, context_.resolver.credentials(), timeout);
  if (ago && *ago < timeout) {
    last_progress_ = Clock::now() - *ago;
    return;
  }
  FailAll(DeadlineExceeded("no progress for ", FormatDuration(context_.options.timeout)));
}

bool PartitionStream::IsHeldUpByOneTable() const {
  return !pending_.empty() && Clock::now() - first_since_ >= patience_with_first_ &&
         std::ranges::any_of(requests_, [&](const PartitionRequest& request) {
           return !request.finished && request.operation->table->id != first_table_;
         });
}

void PartitionStream::MoveOtherTablesTo(PartitionStream& other) {
  // If the cause is a slow link or server, every table is slow. Doubling bounds the new streams.
  other.patience_with_first_ = 2 * patience_with_first_;
  other.server_ = server_;
  std::vector<PartitionRequest> requests = std::exchange(requests_, {});
  const size_t planned = std::exchange(next_request_, 0);
  std::vector<std::pair<PartitionStream*, size_t>> places(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    if (requests[i].finished) continue;
    PartitionStream& owner = requests[i].operation->table->id == first_table_ ? *this : other;
    places[i] = {&owner, owner.requests_.size()};
    owner.requests_.push_back(std::move(requests[i]));
    if (i < planned) ++owner.next_request_;
  }
  bool was_sent = false;
  for (size_t i = 0; PendingChunk chunk : std::exchange(pending_, {})) {
    const auto [owner, index] = places[chunk.request_index];
    if (owner == &other) was_sent |= i < sent_ || chunk.ids_sent > 0;
    chunk.request_index = index;
    owner->pending_.push_back(chunk);
    ++i;
  }
  // What has been sent cannot be taken back, except by ending the stream.
  if (was_sent) ResetForResend();
  other.ResetForResend();
}

void PartitionStream::FailAll(const absl::Status& status) {
  const absl::Status named = Annotate(status, "server ", server_, " at ",
                                      context_.connections.channels[server_].address().ToString());
  stream_.reset();
  mapped_.reset();
  pending_.clear();
  sent_ = bytes_in_flight_ = 0;
  next_request_ = requests_.size();
  for (PartitionRequest& request : requests_) {
    if (request.finished) continue;
    request.operation->status.Update(named);
    Finish(request);
  }
}

void PartitionStream::Finish(PartitionRequest& request) {
  if (const std::unique_ptr<RowCache::Lookup> cached = std::move(request.cached))
    cached->CopyHits();
  request.finished = true;
  context_.on_request_finished(*request.operation);
}

}  // namespace rowfleet
