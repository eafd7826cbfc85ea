#include "collective/link.h"

#include <algorithm>

#include "base/status.h"
#include "net/wire/rows_codec.h"

namespace rowfleet::collective {

void Link::Open(std::unique_ptr<Call> call, std::optional<InFrame> first) {
  call_ = std::move(call);
  first_ = std::move(first);
  last_heard_ = Clock::now();
  pinged_.reset();
}

void Link::Close(absl::Status why) {
  call_.reset();
  outbox_.clear();
  close_status_.Update(std::move(why));
}

Link::Header& Link::NextHeader() {
  must_write_ = true;
  return next_header_;
}

void Link::SetView(ShmPool::View view) {
  view_ = std::move(view);
  NextHeader().set_mapped(true);
}

void Link::Ping(Time now) {
  if (pinged_) return;
  pinged_ = now;
  NextHeader().set_ping(true);
}

std::optional<Link::Header> Link::Read() {
  if (!is_open()) return std::nullopt;
  const std::optional<InFrame> frame = first_ ? std::exchange(first_, {}) : call_->TakeReply();
  if (!frame) {
    if (const auto& outcome = call_->outcome()) {
      Close(outcome->ok() || absl::IsCancelled(*outcome) ? Unavailable("it hung up") : *outcome);
    }
    return std::nullopt;
  }
  Header header;
  const absl::StatusOr<Pieces> data = ParseHeaderAndRows(*frame, header);
  if (absl::Status status = data.ok() ? BufferChunks(header, *data, *frame) : data.status();
      !status.ok()) {
    Close(std::move(status));
    return std::nullopt;
  }
  last_heard_ = Clock::now();
  pinged_.reset();
  for (const uint64_t ack_id : header.receipts()) OnAck(ack_id);
  shares_memory_ |= header.mapped();
  must_write_ |= header.ping();
  return header;
}

absl::Status Link::BufferChunks(const Header& header, const Pieces& data, const InFrame& frame) {
  bytes_read_ += TotalBytes(data);
  for (const v1::Letter::Chunk& chunk : header.chunks()) {
    if (chunk.round() < first_live_round_) {
      QueueAck(chunk.receipt());
      continue;
    }
    std::optional<Pieces> bytes = data;
    if (chunk.has_slot()) bytes = view_ ? view_->Read(chunk.slot(), chunk.bytes()) : std::nullopt;
    if (!bytes) return InvalidArgument("it sent a chunk in memory that it has not shared");
    inbox_[{chunk.round(), chunk.fingerprint(), chunk.stretch(), chunk.is_result()}].push_back(
        {Payload::Of(chunk.encoding(), *std::move(bytes), frame.owner), chunk.receipt()});
  }
  return absl::OkStatus();
}

void Link::Write() {
  if (!is_open() || !call_->writable() || (!must_write_ && outbox_.empty())) return;
  Payload data{};
  while (!outbox_.empty() && data.bytes.empty()) {
    auto& [flow, chunk] = outbox_.front();
    v1::Letter::Chunk& described = *next_header_.add_chunks();
    described.set_round(flow.round);
    described.set_fingerprint(flow.fingerprint);
    described.set_stretch(flow.part);
    described.set_is_result(flow.is_result);
    *described.mutable_encoding() = chunk.payload.encoding();
    described.set_receipt(chunk.ack_id);
    if (chunk.payload.slot) {
      described.set_slot(*chunk.payload.slot);
      described.set_bytes(TotalBytes(chunk.payload.bytes));
    } else {
      data = std::move(chunk.payload);
    }
    outbox_.pop_front();
  }
  last_write_matters_ = next_header_.chunks_size() > 0 || next_header_.has_verdict();
  if (data.owner == nullptr && !data.bytes.empty()) data.owner = call_->Loan();
  call_->Write(FrameHeaderAndRows(next_header_, std::move(data.bytes), std::move(data.owner)));
  next_header_.Clear();
  must_write_ = false;
}

bool Link::CanSend(const Flow& flow) const {
  constexpr size_t kSharedWindow = 4;  // Enough for shared memory, and few enough to stay cached.
  const size_t window = shares_memory_ ? kSharedWindow : window_.chunks();
  const auto found = unacked_counts_.find(flow);
  return close_status_.ok() && (found == unacked_counts_.end() || found->second < window) &&
         std::ranges::all_of(outbox_, [&](const OutgoingChunk& queued) {
           return queued.flow != flow || queued.chunk.payload.slot;
         });
}

void Link::Send(const Flow& flow, Payload payload, size_t to_follow) {
  if (IsInline(payload)) payload.slot.reset();
  uint64_t ack_id = 0;
  // An inline chunk that ends its flow holds up no other, so a small round needs no acks.
  if (payload.slot || to_follow > 0) {
    ack_id = ++last_ack_id_;
    unacked_.emplace(ack_id, UnackedChunk{flow, payload.slot ? payload.owner : nullptr,
                                          Clock::now(), ++unacked_counts_[flow]});
  }
  outbox_.push_back({flow, {std::move(payload), ack_id}});
}

const Payload* Link::Front(const Flow& flow) const {
  const auto found = inbox_.find(flow);
  return found == inbox_.end() || found->second.empty() ? nullptr : &found->second.front().payload;
}

void Link::Pop(const Flow& flow) {
  std::deque<PendingChunk>& chunks = inbox_.at(flow);
  QueueAck(chunks.front().ack_id);
  chunks.pop_front();
}

void Link::QueueAck(uint64_t ack_id) {
  if (ack_id == 0) return;
  next_header_.add_receipts(ack_id);
  // A single ack can wait for the next message, because every window is larger than one chunk.
  must_write_ |= next_header_.receipts_size() > 1;
}

void Link::OnAck(uint64_t ack_id) {
  if (const auto found = unacked_.find(ack_id); found != unacked_.end()) {
    window_.Record(last_heard_ - found->second.since, found->second.in_flight);
  }
  ReleaseUnacked(ack_id);
}

void Link::ReleaseUnacked(uint64_t ack_id) {
  const auto unacked = unacked_.extract(ack_id);
  if (unacked && --unacked_counts_[unacked.mapped().flow] == 0)
    unacked_counts_.erase(unacked.mapped().flow);
}

void Link::DropRoundsBefore(uint64_t first_live_round) {
  first_live_round_ = first_live_round;
  while (!inbox_.empty() && inbox_.begin()->first.round < first_live_round) {
    for (const PendingChunk& chunk : inbox_.begin()->second) QueueAck(chunk.ack_id);
    inbox_.erase(inbox_.begin());
  }
  while (!outbox_.empty() && outbox_.front().flow.round < first_live_round) {
    ReleaseUnacked(outbox_.front().chunk.ack_id);
    outbox_.pop_front();
  }
}

void Link::Reclaim() {
  DropRoundsBefore(UINT64_MAX);
  if (is_open() && !call_->AwaitLoan()) Close(Unavailable("it has stopped reading"));
}

bool Link::IsFlushed() const {
  return !close_status_.ok() || (outbox_.empty() && !next_header_.has_verdict() &&
                                 (!last_write_matters_ || call_->writable()));
}

}  // namespace rowfleet::collective
