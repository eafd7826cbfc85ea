#include "net/rpc/persistent_call.h"

#include <algorithm>

namespace rowfleet {

absl::Status PersistentCall::Exchange(const Message& request, Message& reply,
                                      const WaitLimit& limit) {
  bool is_sent = false;
  while (true) {
    if (call_->writable() && !std::exchange(is_sent, true)) call_->Write(ToFrame(request));
    if (const std::optional<InFrame> frame = call_->TakeReply()) {
      return MergePieces(frame->pieces, reply);
    }
    if (const std::optional<absl::Status>& outcome = call_->outcome()) {
      return outcome->ok() ? Unavailable("the server has ended the stream") : *outcome;
    }
    if (channel_->poller().PollEagerly(limit.NextCheck())) continue;
    if (absl::Status cut_short = limit.Check(); !cut_short.ok()) {
      channel_->DialAfresh();
      return cut_short;
    }
  }
}

}  // namespace rowfleet
