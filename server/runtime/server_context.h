// ServerContext has what a server process keeps for as long as it runs, whatever its generation:
// its options, credentials, memory budget, thread pool, devices and custom handlers. It outlives
// every other part of the server.
//
// Threads: `handlers` is filled before the server listens. From then on any thread may use any
// member.
#pragma once

#include <memory>
#include <string>

#include "base/thread_pool.h"
#include "net/security/credentials.h"
#include "net/shm/push_ring.h"
#include "net/wire/buffer_pool.h"
#include "net/wire/features.h"
#include "rowfleet/server.h"
#include "server/runtime/device_registry.h"
#include "server/runtime/handler_pool.h"
#include "server/runtime/handler_registry.h"
#include "server/runtime/memory_budget.h"
#include "server/runtime/shutdown_signal.h"

namespace rowfleet {

struct ServerContext {
  int partition() const { return options.fleet.PartitionOf(options.server_id); }

  const ServerOptions options;
  const Credentials credentials;
  const Credentials view_store_credentials;
  const Incarnation incarnation{RandomId()};
  const Features features = OwnFeatures();
  ShutdownSignal shutdown = {};
  MemoryBudget budget{options.max_memory};
  ThreadPool pool{options.threads > 0 ? options.threads : UsableCores()};
  const std::shared_ptr<BufferPool> buffers =
      std::make_shared<BufferPool>(std::max(pool.threads(), 2) * (size_t{8} << 20));
  PushRings rings = {};
  DeviceRegistry devices{options.device, pool};
  HandlerRegistry handlers = {};
  HandlerPool handler_pool{options.handler_timeout};
};

}  // namespace rowfleet
