#include "net/rpc/typed_call.h"

#include <algorithm>
#include <deque>

#include "base/interrupt.h"
#include "base/system_limits.h"
#include "base/system_memory.h"

namespace rowfleet {

bool Invocation::Advance() {
  if (call_.writable() && unsent_.empty()) call_.FinishWriting();
  if (call_.writable()) {
    call_.Write(ToFrame(*unsent_.front()));
    unsent_ = unsent_.subspan(1);
  }
  if (const std::optional<InFrame> frame = call_.TakeReply()) {
    parsed_.Update(MergePieces(frame->pieces, reply_));
  }
  return HasEnded();
}

absl::Status Invocation::Result(const absl::Status& if_unfinished) const {
  const absl::Status outcome = call_.outcome().value_or(if_unfinished);
  return outcome.ok() ? parsed_ : outcome;
}

absl::Status WaitLimit::Check() const {
  if (abandon != nullptr && abandon->IsSet()) return absl::CancelledError("shutting down");
  RF_RETURN_IF_ERROR(Interruptible::Check());
  if (Clock::now() >= deadline) return DeadlineExceeded("no answer in time");
  return watch ? watch() : absl::OkStatus();
}

std::vector<absl::Status> InvokeUntyped(std::span<Channel* const> channels, const char* path,
                                        std::span<const Message* const> parts,
                                        std::span<Message* const> replies, const WaitLimit& limit) {
  std::deque<Invocation> calls;
  for (size_t i = 0; i < channels.size(); ++i) {
    calls.emplace_back(*channels[i], path, parts, *replies[i]);
  }
  absl::Status cut_short;
  while (cut_short.ok()) {
    bool all_ended = true;
    for (Invocation& call : calls) all_ended &= call.Advance();
    if (all_ended) break;
    if (!channels[0]->poller().Poll(limit.NextCheck())) {
      cut_short = limit.Check();
    }
  }
  std::vector<absl::Status> statuses;
  statuses.reserve(calls.size());
  for (size_t i = 0; i < calls.size(); ++i) {
    if (!calls[i].HasEnded()) channels[i]->DialAfresh();
    statuses.push_back(calls[i].Result(cut_short));
  }
  return statuses;
}

absl::StatusOr<bool> RequestReader::Advance() {
  while (!is_whole_ && stream_.readable()) RF_RETURN_IF_ERROR(ReadPart());
  return is_whole_;
}

absl::Status RequestReader::Finish() {
  while (!is_whole_) RF_RETURN_IF_ERROR(ReadPart());
  return absl::OkStatus();
}

absl::Status RequestReader::ReadPart() {
  constexpr size_t kUncheckedBytes = 1 << 20;
  // Below this, no repeated field can overflow protobuf's int.
  constexpr size_t kMaxBytes = (size_t{1} << 31) - kMaxFrameBytes;
  // Parsed, a byte can become 32; and its handler keeps a few copies of the whole.
  constexpr size_t kGrowth = 32;
  constexpr size_t kCopies = 8;
  const std::optional<InFrame> frame = stream_.Read();
  if (!frame) {
    is_whole_ = !stream_.cancelled();
    return is_whole_ ? absl::OkStatus() : absl::CancelledError("the caller is gone");
  }
  const size_t bytes = TotalBytes(frame->pieces);
  total_ += bytes;
  if (total_ > kMaxBytes) return ResourceExhausted("the request is over ", FormatBytes(kMaxBytes));
  if (total_ > kUncheckedBytes) {
    const size_t needed = kGrowth * bytes + kCopies * total_;
    RF_RETURN_IF_ERROR(Annotate(CheckSpareMemory(needed), "the request"));
    RF_RETURN_IF_ERROR(Annotate(CheckSpareAddressSpace(needed), "the request"));
  }
  return MergePieces(frame->pieces, request_);
}

}  // namespace rowfleet
