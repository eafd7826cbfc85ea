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

// Runs operations: splits each one by partition, gives the parts to a PartitionStream for each
// partition, and polls the streams until all have finished.
//
// Thread-safe. Run() does its work on the calling thread, over connections that it borrows, so
// several threads can be in it at once. Within one Run(), the operations on a table take effect in
// the order given.
class RequestExecutor {
 public:
  using OnDone = std::function<void(Operation&)>;
  using OnSlow = std::function<void()>;

  // All four arguments must outlive this object.
  RequestExecutor(const ClientOptions& options, const Session& session,
                  ConnectionPool& connection_pool, ControlClient& control)
      : options_(options),
        session_(session),
        connection_pool_(connection_pool),
        control_(control),
        shm_cache_(session.credentials().token) {}

  // Runs prepared operations, talking to all partitions at once. As each operation ends, its status
  // is set and `on_done`, if given, is called. The executor does not touch it after that.
  //
  // If `on_slow` is given, it is called every 20 ms while operations that have no steps are
  // unfinished, and those on one table do not wait for long behind those on another.
  void Run(std::span<Operation* const> operations, const OnDone& on_done,
           const OnSlow& on_slow = nullptr);

  RowCaches& caches() { return caches_; }
  void UnmapAll() { shm_cache_.Clear(); }

 private:
  // Sends the operations, and calls `on_answered` for each once all its partitions have answered or
  // failed. A synchronous step may still be waiting for other ranks at that point.
  void SendAndReceive(std::span<Operation* const> operations, const OnDone& on_answered,
                      const OnSlow& on_slow = nullptr);
  void UseCache(Operation& operation);
  void ReleaseCache(Operation& operation);
  void AwaitSteps(std::span<SyncStepWaiter> waiters);

  const ClientOptions& options_;
  const Session& session_;
  ConnectionPool& connection_pool_;
  ControlClient& control_;
  ShmCache shm_cache_;
  RowCaches caches_;
  Sequencer sequencer_;
  Outages outages_;
};

}  // namespace rowfleet
