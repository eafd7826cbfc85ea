// A stream with one reply to each request, which stays open from one to the next.
#pragma once

#include <memory>

#include "net/rpc/typed_call.h"

namespace rowfleet {

// The caller's end, for one method. Only the thread that uses the channel's poller may use it.
class PersistentCall {
 public:
  // Starts a new stream after an error, or on another channel. `channel` must outlive this object.
  template <typename Request, typename Reply>
  absl::StatusOr<Reply> Ask(Channel& channel, Method<Request, Reply> method, const Request& request,
                            const WaitLimit& limit) {
    if (std::exchange(channel_, &channel) != &channel || call_ == nullptr) {
      call_ = std::make_unique<Call>(channel, method.path);
    }
    Reply reply;
    const absl::Status status = Exchange(request, reply, limit);
    if (status.ok()) return reply;
    call_.reset();
    return status;
  }

 private:
  absl::Status Exchange(const Message& request, Message& reply, const WaitLimit& limit);

  Channel* channel_ = nullptr;
  std::unique_ptr<Call> call_;
};

}  // namespace rowfleet
