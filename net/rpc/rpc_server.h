// A gRPC server of raw streams, which routes each call to a handler by its method's path. On the
// wire a unary method is a stream of one message each way. typed_call.h adds protobuf messages.
//
// Threads: an open call holds no thread. Its handler is a Reactor, which does what it can and
// returns what it waits for. call_scheduler.h says how reactors share the threads. One call's
// reactor runs on one thread at a time, and only that thread may use its ServerStream.
//
// Invariants: every call except the health check passes the Authenticator before its handler runs,
// and a client's call passes the Admission too. What a handler throws becomes its call's status. No
// handler exists once the destructor has returned.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "base/waker.h"
#include "net/rpc/admission.h"
#include "net/rpc/call_scheduler.h"
#include "net/security/authenticator.h"
#include "net/wire/frame.h"
#include "rowfleet/fleet_config.h"

namespace rowfleet {

class ServerStream {
 public:
  virtual ~ServerStream() = default;

  // Returns nullopt once the caller has finished or is gone. Keepalive detects a dead caller. It
  // waits unless readable().
  virtual std::optional<InFrame> Read() = 0;
  virtual bool readable() const = 0;

  // False if the caller is gone. From when writable() is true, three writes take no wait.
  virtual bool Write(OutFrame frame) = 0;
  virtual bool writable() const = 0;

  virtual bool cancelled() const = 0;

  // Asks the server's Admission for more, which is held until the call ends.
  virtual absl::Status Admit(Demand demand) = 0;

  // Makes the call's reactor run again.
  virtual Waker waker() = 0;

  // The kind of work as which the reactor is running.
  virtual WorkKind kind() const = 0;

  // Call this before a wait that holds the thread, so that other calls do not queue behind it.
  virtual void WillWait() = 0;
};

// What a reactor waits for. It also runs again when it is woken, and once more when its caller has
// gone.
struct Await {
  static Await End() { return {.ends = true}; }  // The call ends with OK.
  static Await Request() { return {.readable = true}; }
  static Await Wake(Time deadline = Time::max()) { return {.deadline = deadline}; }
  static Await Slot(WorkKind kind) { return {.slot = kind}; }

  bool readable = false;
  bool writable = false;
  Time deadline = Time::max();
  std::optional<WorkKind> slot = {};  // To go on at once, as that kind of work.
  bool ends = false;
};

class Reactor {
 public:
  virtual ~Reactor() = default;

  // It is first called once the stream is readable. An error ends the call.
  virtual absl::StatusOr<Await> React() = 0;
};

struct Route {
  // Serves each call with a `CallReactor`, made from the stream and `arguments`, which must outlive
  // the route.
  template <typename CallReactor, typename... Arguments>
  static Route To(WorkKind kind, Arguments&... arguments) {
    return {kind, [&arguments...](ServerStream& stream) {
              return std::make_unique<CallReactor>(stream, arguments...);
            }};
  }

  // Serves each call on a thread of its own. It is for calls of which there are never many.
  static Route Blocking(std::function<absl::Status(ServerStream&)> handler);

  WorkKind kind;
  std::function<std::unique_ptr<Reactor>(ServerStream&)> start;
};

using Routes = std::map<std::string, Route>;  // By the method's path.

// The one method that strangers may call, as an orchestrator's probes carry no credentials.
inline constexpr const char* kHealthCheckPath = "/grpc.health.v1.Health/Check";

class RpcServer {
 public:
  struct Options {
    std::vector<Address> listen;  // IP addresses.
    Authenticator authenticator;
    Duration silence_timeout;  // A connection that answers no ping for so long is closed.
    Reserve reserve = {};
    int cores = 1;  // How many calls of one kind may run at once.
  };

  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Options& options, Routes routes);

  // Cancels the calls and waits for their handlers.
  virtual ~RpcServer() = default;
};

}  // namespace rowfleet
