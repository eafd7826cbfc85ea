#pragma once

#include <functional>
#include <span>

#include "client/connection/connection_pool.h"
#include "client/connection/control_client.h"
#include "client/connection/session.h"
#include "client/connection/shm_cache.h"
#include "client/execution/partition_stream.h"
#include "client/execution/sync_step_waiter.h"
#include "client/operation/operation.h"
#include "net/rpc/retry.h"
#include "rowfleet/client_options.h"

namespace rowfleet {

// Moves rows between the caller's buffers and the fleet. Thread-safe.
class RequestExecutor {
 public:
  using OnDone = std::function<void(Operation&)>;

  // All four outlive it.
  RequestExecutor(const ClientOptions& options, const Session& session,
                  ConnectionPool& connection_pool, ControlClient& control)
      : options_(options),
        session_(session),
        connection_pool_(connection_pool),
        control_(control),
        shm_cache_(session.credentials().token) {}

  // Runs checked operations on the calling thread, talking to all partitions at once. Each ends
  // with its status set and a call of `on_done`, if given, after which it is not touched again.
  void Run(std::span<Operation* const> operations, const OnDone& on_done);

  void UnmapAll() { shm_cache_.Clear(); }

 private:
  // Sends and receives all that the operations have, and calls `on_answered` for each.
  void SendAndReceive(std::span<Operation* const> operations, const OnDone& on_answered);
  void AwaitSteps(std::span<SyncStepWaiter> waiters);

  const ClientOptions& options_;
  const Session& session_;
  ConnectionPool& connection_pool_;
  ControlClient& control_;
  ShmCache shm_cache_;
  Sequencer sequencer_;
  Outages outages_;
};

}  // namespace rowfleet
