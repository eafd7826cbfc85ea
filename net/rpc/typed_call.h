// Calls with generated protobuf messages, over the raw streams of rpc_client.h and rpc_server.h. A
// client uses Invoke() or InvokeAll(), and a server AddRoute(). A request or reply that may be too
// large for one message is sent as several parts, which the receiver merges.
//
// Threads: Invoke() blocks, and polls the channel's Poller on the calling thread. A route's handler
// runs on its call's own thread.
//
// Invariants: Invoke() ends by its WaitLimit, and never retries. A handler sees only a whole
// request.
#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "net/rpc/rpc_client.h"
#include "net/rpc/rpc_server.h"
#include "net/wire/frame.h"
#include "net/wire/protocol.h"

namespace rowfleet {

using Message = google::protobuf::MessageLite;

// One call, from its requests to its merged replies.
class Invocation {
 public:
  // `channel`, `parts` and `reply` must outlive this object.
  Invocation(Channel& channel, const char* path, std::span<const Message* const> parts,
             Message& reply)
      : call_(channel, path), unsent_(parts), reply_(reply) {}

  // Does what can be done without waiting. True once the call has ended.
  bool Advance();

  bool HasEnded() const { return call_.outcome().has_value(); }
  absl::Status Result(const absl::Status& if_unfinished) const;

 private:
  Call call_;
  std::span<const Message* const> unsent_;
  Message& reply_;
  absl::Status parsed_;
};

struct WaitLimit {
  // Returns an error if the wait should end. Call it about ten times a second.
  absl::Status Check() const;

  Time deadline;
  const Event* abandon = nullptr;  // Once this is set, the wait soon ends with CANCELLED.
  std::function<absl::Status()> watch = nullptr;  // An error from this ends the wait too.
};

inline constexpr Duration kLimitCheckPeriod(100);

// Makes the same call on all channels at once. They must share a poller.
std::vector<absl::Status> InvokeUntyped(std::span<Channel* const> channels, const char* path,
                                        std::span<const Message* const> parts,
                                        std::span<Message* const> replies, const WaitLimit& limit);

template <typename Request, typename Reply>
std::vector<absl::StatusOr<Reply>> InvokeAll(std::span<Channel* const> channels,
                                             Method<Request, Reply> method,
                                             const std::vector<Request>& parts,
                                             const WaitLimit& limit) {
  std::vector<absl::StatusOr<Reply>> results(channels.size(), Reply());
  std::vector<const Message*> requests(parts.size());
  std::vector<Message*> replies(results.size());
  for (size_t i = 0; i < parts.size(); ++i) requests[i] = &parts[i];
  for (size_t i = 0; i < results.size(); ++i) replies[i] = &*results[i];
  const std::vector<absl::Status> statuses =
      InvokeUntyped(channels, method.path, requests, replies, limit);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!statuses[i].ok()) results[i] = statuses[i];
  }
  return results;
}

template <typename Request, typename Reply>
absl::StatusOr<Reply> Invoke(Channel& channel, Method<Request, Reply> method,
                             const std::vector<Request>& parts, const WaitLimit& limit) {
  Channel* const only = &channel;
  return std::move(InvokeAll({&only, 1}, method, parts, limit).front());
}

// Merges all that the caller sends into `request`.
absl::Status ReadWhole(ServerStream& stream, Message& request);

inline void WriteParts(ServerStream& stream, const Message& reply) { stream.Write(ToFrame(reply)); }

template <typename Reply>
void WriteParts(ServerStream& stream, const std::vector<Reply>& parts) {
  for (const Reply& part : parts) stream.Write(ToFrame(part));
}

// Serves `method` with `handler`, which takes the request and gives a StatusOr of the reply, or
// of a vector of its parts.
template <typename Request, typename Reply, typename Function>
void AddRoute(Routes& routes, Method<Request, Reply> method, Function handler) {
  routes[method.path] = [handler](ServerStream& stream) {
    Request request;
    RF_RETURN_IF_ERROR(ReadWhole(stream, request));
    RF_ASSIGN_OR_RETURN(const auto reply, handler(request));
    WriteParts(stream, reply);
    return absl::OkStatus();
  };
}

}  // namespace rowfleet
