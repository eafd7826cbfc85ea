#pragma once

#include <memory>
#include <string>

#include "base/thread_pool.h"
#include "net/buffer_pool.h"
#include "net/credentials.h"
#include "rowfleet/server.h"
#include "server/devices.h"
#include "server/handler_registry.h"
#include "server/lifetime.h"
#include "server/memory_budget.h"

namespace rowfleet {

// What a server has for as long as it runs, whatever its generation. Thread-safe once it listens.
struct Equipment {
  int partition() const { return options.fleet.PartitionOf(options.server_id); }

  const ServerOptions options;
  const Credentials credentials;
  const Credentials view_store_credentials;
  const Incarnation incarnation{RandomId()};
  Lifetime lifetime = {};
  MemoryBudget budget{options.max_memory};
  const std::shared_ptr<BufferPool> buffers = std::make_shared<BufferPool>();
  ThreadPool pool{options.threads > 0 ? options.threads : UsableCores()};
  Devices devices{options.device, pool};
  HandlerRegistry handlers = {};
};

}  // namespace rowfleet
