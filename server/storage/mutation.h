// A Mutation is one change to a shard, and the argument of Shard::Apply(). It is not a log entry:
// an entry is what travels between copies, and each copy makes its own mutations from it.
//
// Invariant: a mutation has been validated, and already has all the memory that it needs, but for
// the rows of new keys on a backup. Mutations
// are plain data, used by one thread at a time. A WriteRows only points at its rows, which its
// ValidatedWrite owns.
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

// The rows that a custom push handler has computed. They are assigned in place of the push.
struct CustomHandlerResult {
  absl::Status status = {};
  std::vector<LocalRow> rows = {};
  std::vector<std::byte> values = {};
  std::vector<int64_t> ids = {};  // Only a keyed table needs them.
};

// A chunk of a push, an assign or an erase. An erase has only the ids of its PushedRows.
struct WriteRows {
  enum class Route { kThroughHandler, kAssign, kErase, kEraseIfExpired };

  WriteId id;
  uint64_t acknowledged = 0;
  std::string state;  // Empty for the table's own rows.
  size_t row_bytes;   // The size of each value.
  Route route;
  std::optional<double> learning_rate = {};
  PushedRows pushed;
  int64_t unix_ms = 0;       // When the primary took it.
  RoomClaim room = nullptr;  // Only on the primary.
};

// A row for each id of a write, and what keeps their memory alive.
struct RowValues {
  // `buffer` begins with the rows, one after another.
  static RowValues In(Buffer buffer, size_t count, size_t row_bytes) {
    RowValues values{std::vector<const std::byte*>(count)};
    for (size_t i = 0; i < count; ++i) values.rows[i] = buffer.data() + i * row_bytes;
    values.owners.push_back(std::make_shared<Buffer>(std::move(buffer)));
    return values;
  }

  std::vector<const std::byte*> rows = {};
  std::vector<std::shared_ptr<const void>> owners = {};
};

// A chunk, for as long as its step waits.
struct BufferedRows {
  // The memory to reserve for a chunk, including what applying it will take.
  static size_t MemoryFor(size_t ids, size_t value_bytes) { return value_bytes + 64 * ids + 1024; }

  std::vector<int64_t> ids;
  std::vector<LocalRow> rows;
  RowValues values;
  size_t row_bytes = 0;
  std::optional<MemoryBudget::Reservation> reservation;
  RoomClaim room;
};

// A chunk of a synchronous step. The chunk that completes a step also applies the step.
struct AddStepRows {
  StepTicket ticket;
  uint64_t acknowledged;
  uint32_t chunk;
  uint32_t chunks;
  std::shared_ptr<const BufferedRows> rows;
  int64_t unix_ms = 0;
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

// The policies and tables of a checkpoint that is being restored.
struct PutAll {
  std::vector<PutPolicy> policies;
  std::vector<PutTable> tables;
};

// Empties the shard.
struct Clear {};

using Mutation = std::variant<WriteRows, AddStepRows, AbortStep, PutTable, DropTable, PutPolicy,
                              PutAll, LiveClients, Clear>;

}  // namespace rowfleet
