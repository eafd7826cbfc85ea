// A gRPC server of raw streams, which routes each call to a handler by its method's path. On the
// wire a unary method is a stream of one message each way. typed_call.h adds protobuf messages.
//
// Threads: each call has a thread of its own, so a handler may wait, and must be safe to run on
// several threads at once. A ServerStream is valid until its handler returns.
//
// Invariants: every call except the health check passes the Authenticator before its handler runs,
// and a client's call passes the Admission too. What a handler throws becomes its call's status. No
// handler is running once the destructor has returned.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "net/rpc/admission.h"
#include "net/security/authenticator.h"
#include "net/wire/frame.h"
#include "rowfleet/fleet_config.h"

namespace rowfleet {

class ServerStream {
 public:
  virtual ~ServerStream() = default;

  // Returns nullopt once the caller has finished or is gone. Keepalive detects a dead caller.
  virtual std::optional<InFrame> Read() = 0;

  // False if the caller is gone.
  virtual bool Write(OutFrame frame) = 0;

  virtual bool cancelled() const = 0;

  // Asks the server's Admission for more, which is held until the call ends. Only the call's own
  // thread may ask.
  virtual absl::Status Admit(Demand demand) = 0;
};

using StreamHandler = std::function<absl::Status(ServerStream&)>;
using Routes = std::map<std::string, StreamHandler>;  // By the method's path.

// The one method that strangers may call, as an orchestrator's probes carry no credentials.
inline constexpr const char* kHealthCheckPath = "/grpc.health.v1.Health/Check";

class RpcServer {
 public:
  struct Options {
    std::vector<Address> listen;  // IP addresses.
    Authenticator authenticator;
    Duration silence_timeout;  // A connection that answers no ping for so long is closed.
    Reserve reserve = {};
  };

  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Options& options, Routes routes);

  // Cancels the calls and waits for their handlers.
  virtual ~RpcServer() = default;
};

}  // namespace rowfleet
