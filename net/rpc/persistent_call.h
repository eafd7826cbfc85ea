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

// The server's end. `handler` takes a request, and gives a StatusOr of the reply.
template <typename Request, typename Reply, typename Function>
void AddPersistentCallRoute(Routes& routes, Method<Request, Reply> method, Function handler) {
  routes[method.path] = [handler](ServerStream& stream) {
    while (const std::optional<InFrame> frame = stream.Read()) {
      Request request;
      RF_RETURN_IF_ERROR(MergePieces(frame->pieces, request));
      RF_ASSIGN_OR_RETURN(const Reply reply, handler(request));
      stream.Write(ToFrame(reply));
    }
    return absl::OkStatus();
  };
}

}  // namespace rowfleet
