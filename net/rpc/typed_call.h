// Calls with generated protobuf messages, over the raw streams of rpc_client.h and rpc_server.h. A
// client uses Invoke() or InvokeAll(), and a server AddRoute(). A request or reply that may be too
// large for one message is sent as several parts, which the receiver merges.
//
// Threads: Invoke() blocks, and polls the channel's Poller on the calling thread. A route's handler
// may wait as far as its WorkKind allows.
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

inline constexpr Duration kLimitCheckPeriod(100);

struct WaitLimit {
  // Returns an error if the wait should end. Call it at each NextCheck().
  absl::Status Check() const;
  Time NextCheck() const { return std::min(deadline, After(check_period)); }

  Time deadline;
  const Event* abandon = nullptr;  // Once this is set, the wait soon ends with CANCELLED.
  std::function<absl::Status()> watch = nullptr;  // An error from this ends the wait too.
  Duration check_period = kLimitCheckPeriod;
};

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

// Reads one message of a stream that is readable. Returns false if the caller has sent its last.
inline absl::StatusOr<bool> ReadNext(ServerStream& stream, Message& request) {
  const std::optional<InFrame> frame = stream.Read();
  if (frame) RF_RETURN_IF_ERROR(MergePieces(frame->pieces, request));
  return frame.has_value();
}

// Merges all that the caller sends into a request.
class RequestReader {
 public:
  // `stream` and `request` must outlive this object.
  RequestReader(ServerStream& stream, Message& request) : stream_(stream), request_(request) {}

  // Takes what has arrived, and returns whether the request is whole.
  absl::StatusOr<bool> Advance();

  // Waits for the rest.
  absl::Status Finish();

 private:
  absl::Status ReadPart();

  ServerStream& stream_;
  Message& request_;
  size_t total_ = 0;
  bool is_whole_ = false;
};

inline absl::Status ReadWhole(ServerStream& stream, Message& request) {
  return RequestReader(stream, request).Finish();
}

inline void WriteParts(ServerStream& stream, const Message& reply) { stream.Write(ToFrame(reply)); }

template <typename Reply>
void WriteParts(ServerStream& stream, const std::vector<Reply>& parts) {
  for (const Reply& part : parts) stream.Write(ToFrame(part));
}

// A reactor for a call that does nothing until it has its whole request.
template <typename Request>
class RequestReactor : public Reactor {
 public:
  explicit RequestReactor(ServerStream& stream) : stream_(stream), reader_(stream, request_) {}

  absl::StatusOr<Await> React() final {
    RF_ASSIGN_OR_RETURN(const bool is_whole, reader_.Advance());
    return is_whole ? Serve(stream_, request_) : Await::Request();
  }

 private:
  virtual absl::StatusOr<Await> Serve(ServerStream& stream, const Request& request) = 0;

  ServerStream& stream_;
  Request request_;
  RequestReader reader_;
};

// Serves `method` with `handler`, which takes the request and gives a StatusOr of the reply, or
// of a vector of its parts.
template <typename Request, typename Reply, typename Function>
void AddRoute(Routes& routes, Method<Request, Reply> method, Function handler,
              WorkKind kind = WorkKind::kBlocking) {
  struct Unary final : RequestReactor<Request> {
    Unary(ServerStream& stream, const Function& given)
        : RequestReactor<Request>(stream), function(given) {}

    absl::StatusOr<Await> Serve(ServerStream& stream, const Request& request) override {
      RF_ASSIGN_OR_RETURN(const auto reply, function(request));
      WriteParts(stream, reply);
      return Await::End();
    }

    const Function& function;
  };
  routes[method.path] = {
      kind, [handler](ServerStream& stream) { return std::make_unique<Unary>(stream, handler); }};
}

}  // namespace rowfleet
