#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "server/storage/shard_table.h"

namespace rowfleet {

// Writes that have their place in a shard's order, and are yet to change its rows. They are applied
// together, so that many small ones keep all cores busy: tables side by side, and the rows of each
// shared among threads. Each row still gets its writes in order. Not thread-safe.
class WriteBatch {
 public:
  // The rows of `write`, and its `fault`, must stay valid until Apply() has returned.
  void Add(const std::shared_ptr<const ShardTable>& table, RowWrite write);

  // Leaves the batch empty. It throws nothing: what goes wrong is in each write's `fault`.
  void Apply(ThreadPool& pool);

 private:
  struct TableWrites {
    std::shared_ptr<const ShardTable> table;
    std::vector<RowWrite> writes = {};
  };

  std::vector<TableWrites> tables_;
  std::map<TableId, size_t> places_;  // In `tables_`.
  size_t bytes_ = 0;
};

}  // namespace rowfleet
