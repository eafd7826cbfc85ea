// The changes that a shard knows. Each has been checked, and has all the memory that it needs.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <variant>

#include "net/wire/buffer_pool.h"
#include "server/runtime/memory_budget.h"
#include "server/storage/dedup_table.h"
#include "server/storage/shard_table.h"
#include "server/storage/sync_step_buffer.h"

namespace rowfleet {

// What a table's registered code has made of a push, to be assigned in its place.
struct CustomHandlerResult {
  absl::Status status = {};
  std::vector<LocalRow> rows = {};
  std::vector<std::byte> values = {};
};

// A chunk of a push or an assign.
struct WriteRows {
  enum class Route { kThroughHandler, kAssign };

  WriteId id;
  uint64_t acknowledged = 0;
  std::string state;  // Empty for the table's own rows.
  size_t row_bytes;   // Of each value.
  Route route;
  std::optional<double> learning_rate = {};
  PushedRows pushed;
};

// A copy of a chunk, for as long as its step waits.
struct BufferedRows {
  // With what applying it will take.
  static size_t MemoryFor(size_t ids, size_t value_bytes) { return value_bytes + 64 * ids + 1024; }

  std::vector<int64_t> ids;
  std::vector<LocalRow> rows;
  Buffer values;  // Of just their size.
  std::optional<MemoryBudget::Reservation> reservation;
};

// A chunk of a synchronous step. The entry that completes a step also commits it.
struct AddStepRows {
  StepTicket ticket;
  uint64_t acknowledged;
  uint32_t chunk;
  uint32_t chunks;
  std::shared_ptr<const BufferedRows> rows;
};

struct AbortStep {
  StepTicket ticket;
  std::string reason;
  int64_t highest_used;
};

// A new table, or one with new handlers. It takes the place of any with its name.
struct PutTable {
  std::shared_ptr<const ShardTable> table;
};

struct DropTable {
  TableId table;
};

struct PutPolicy {
  Policy policy;
};

// Those of a checkpoint.
struct PutAll {
  std::vector<PutPolicy> policies;
  std::vector<PutTable> tables;
};

// Empties the shard.
struct Clear {};

using Mutation = std::variant<WriteRows, AddStepRows, AbortStep, PutTable, DropTable, PutPolicy,
                              PutAll, LiveClients, Clear>;

}  // namespace rowfleet
