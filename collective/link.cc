#include "collective/link.h"

#include <algorithm>

#include "base/status.h"
#include "net/wire/rows_codec.h"

namespace rowfleet::collective {

void Link::Open(std::unique_ptr<Call> call, std::optional<InFrame> first) {
  call_ = std::move(call);
  first_ = std::move(first);
  heard_ = Clock::now();
  pinged_.reset();
}

void Link::Close(absl::Status why) {
  call_.reset();
  outbox_.clear();
  end_.Update(std::move(why));
}

Link::Notes& Link::Note() {
  must_write_ = true;
  return notes_;
}

void Link::SetView(Arena::View view) {
  view_ = std::move(view);
  Note().set_mapped(true);
}

void Link::Ping(Time now) {
  if (pinged_) return;
  pinged_ = now;
  Note().set_ping(true);
}

std::optional<Link::Notes> Link::Read() {
  if (!is_open()) return std::nullopt;
  const std::optional<InFrame> frame = first_ ? std::exchange(first_, {}) : call_->TakeReply();
  if (!frame) {
    if (const auto& outcome = call_->outcome()) {
      Close(outcome->ok() || absl::IsCancelled(*outcome) ? Unavailable("it hung up") : *outcome);
    }
    return std::nullopt;
  }
  Notes notes;
  const absl::StatusOr<Pieces> data = ParseHeaderAndRows(*frame, notes);
  if (absl::Status status = data.ok() ? Park(notes, *data, *frame) : data.status(); !status.ok()) {
    Close(std::move(status));
    return std::nullopt;
  }
  heard_ = Clock::now();
  pinged_.reset();
  for (const uint64_t receipt : notes.receipts()) TakeReceipt(receipt);
  shares_memory_ |= notes.mapped();
  must_write_ |= notes.ping();
  return notes;
}

absl::Status Link::Park(const Notes& notes, const Pieces& data, const InFrame& frame) {
  bytes_read_ += TotalBytes(data);
  for (const v1::Letter::Chunk& chunk : notes.chunks()) {
    if (chunk.round() < first_live_round_) {
      GiveReceipt(chunk.receipt());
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
    v1::Letter::Chunk& label = *notes_.add_chunks();
    label.set_round(flow.round);
    label.set_fingerprint(flow.fingerprint);
    label.set_stretch(flow.stretch);
    label.set_is_result(flow.is_result);
    *label.mutable_encoding() = chunk.payload.encoding();
    label.set_receipt(chunk.receipt);
    if (chunk.payload.slot) {
      label.set_slot(*chunk.payload.slot);
      label.set_bytes(TotalBytes(chunk.payload.bytes));
    } else {
      data = std::move(chunk.payload);
    }
    outbox_.pop_front();
  }
  last_write_matters_ = notes_.chunks_size() > 0 || notes_.has_verdict();
  call_->Write(FrameHeaderAndRows(notes_, std::move(data.bytes), std::move(data.owner)));
  notes_.Clear();
  must_write_ = false;
}

bool Link::HasRoom(const Flow& flow) const {
  constexpr size_t kSharedWindow = 4;  // These are enough, and stay in the cache.
  const size_t window = shares_memory_ ? kSharedWindow : window_.chunks();
  const auto found = unreceipted_.find(flow);
  return end_.ok() && (found == unreceipted_.end() || found->second < window) &&
         std::ranges::all_of(outbox_, [&](const Queued& queued) {
           return queued.flow != flow || queued.chunk.payload.slot;
         });
}

void Link::Send(const Flow& flow, Payload payload, size_t to_follow) {
  if (IsInline(payload)) payload.slot.reset();
  uint64_t receipt = 0;
  // A flow's last chunk holds up no other, so a small round needs no receipts.
  if (payload.slot || to_follow > 0) {
    receipt = ++last_receipt_;
    loans_.emplace(receipt, Loan{flow, payload.slot ? payload.owner : nullptr, Clock::now(),
                                 ++unreceipted_[flow]});
  }
  outbox_.push_back({flow, {std::move(payload), receipt}});
}

const Payload* Link::Front(const Flow& flow) const {
  const auto found = inbox_.find(flow);
  return found == inbox_.end() || found->second.empty() ? nullptr : &found->second.front().payload;
}

void Link::Pop(const Flow& flow) {
  std::deque<Parked>& chunks = inbox_.at(flow);
  GiveReceipt(chunks.front().receipt);
  chunks.pop_front();
}

void Link::GiveReceipt(uint64_t receipt) {
  if (receipt == 0) return;
  notes_.add_receipts(receipt);
  // One can wait for the next letter, as every window is larger.
  must_write_ |= notes_.receipts_size() > 1;
}

void Link::TakeReceipt(uint64_t receipt) {
  if (const auto found = loans_.find(receipt); found != loans_.end()) {
    window_.Record(heard_ - found->second.since, found->second.on_their_way);
  }
  EndLoan(receipt);
}

void Link::EndLoan(uint64_t receipt) {
  const auto loan = loans_.extract(receipt);
  if (loan && --unreceipted_[loan.mapped().flow] == 0) unreceipted_.erase(loan.mapped().flow);
}

void Link::Retire(uint64_t first_live_round) {
  first_live_round_ = first_live_round;
  while (!inbox_.empty() && inbox_.begin()->first.round < first_live_round) {
    for (const Parked& chunk : inbox_.begin()->second) GiveReceipt(chunk.receipt);
    inbox_.erase(inbox_.begin());
  }
  while (!outbox_.empty() && outbox_.front().flow.round < first_live_round) {
    EndLoan(outbox_.front().chunk.receipt);
    outbox_.pop_front();
  }
}

bool Link::IsFlushed() const {
  return !end_.ok() ||
         (outbox_.empty() && !notes_.has_verdict() && (!last_write_matters_ || call_->writable()));
}

}  // namespace rowfleet::collective
