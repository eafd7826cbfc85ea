// The one gRPC server under RpcServer, which has threads for its calls, and Listener, whose owner
// polls them. It binds, configures, starts and stops, and they bring the service. Only net/rpc/
// includes this. Not thread-safe.
#pragma once

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>

#include <functional>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "net/rpc/acceptor.h"
#include "net/rpc/grpc_bridge.h"
#include "net/security/authenticator.h"

namespace rowfleet {

class GrpcServer {
 public:
  // `listen` has IP addresses, and port 0 takes a free port. A connection that answers no ping for
  // `silence_timeout` is closed. `reserve` is as in Acceptor::Options. What `add_service` registers
  // must outlive the server.
  static absl::StatusOr<GrpcServer> Start(
      std::vector<Address> listen, const Authenticator& authenticator, Duration silence_timeout,
      int reserve, const std::function<void(grpc::ServerBuilder&)>& add_service);

  // Accepts connections from now on. Stop() is needed either way.
  absl::Status Open();

  Acceptor& acceptor() const { return *acceptor_; }

  // The result of one short wait by the owner. kStalled makes Stop() force the connections closed.
  enum class Stopping { kDone, kMoving, kStalled };

  // Cancels the calls that are still open after `grace`, and returns once `wait` says kDone. gRPC
  // stops on another thread, which then sets `stopped` and calls `on_stopped`.
  void Stop(Duration grace, const std::function<Stopping(const Event& stopped)>& wait,
            const std::function<void()>& on_stopped = nullptr);

 private:
  std::unique_ptr<grpc::Server> server_;
  Acceptor::Receiver receiver_;  // Until Open().
  std::unique_ptr<Acceptor> acceptor_;
  bool is_open_ = false;
};

// Whether the caller of an accepted call may go on.
absl::Status Admit(const Authenticator& authenticator, const grpc::ServerContext& context);

}  // namespace rowfleet
