#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/runtime/server_context.h"
#include "server/storage/shard_table.h"

namespace rowfleet {

// Does the part of making a table that is slow and can fail: finding its handlers, taking its
// memory and filling its rows. It touches no shard, so it runs on any thread and holds no lock.
struct TableBuilder : AllocationContext {
  // The rows come from the initializer, and then from `preloaded` if that is not null. A keyed
  // table has only the keys of `preloaded`.
  absl::StatusOr<std::shared_ptr<const ShardTable>> Create(TableId id, const TableSpec& spec,
                                                           const Policy& policy,
                                                           const PreloadedTable* preloaded) const;

  // For a dense table. The rows come from `read`, a piece of one array at a time. `state` is the
  // array's name.
  using Reader = std::function<absl::Status(const std::string& state, std::span<const int64_t> ids,
                                            const MutableTensorView& out)>;
  absl::StatusOr<std::shared_ptr<const ShardTable>> CreateFrom(TableId id, const TableSpec& spec,
                                                               const Policy& policy,
                                                               const Reader& read) const;

  // For a joining copy, which loads the rows as its primary sends them.
  absl::StatusOr<std::shared_ptr<const ShardTable>> CreateBlank(TableId id, const TableSpec& spec,
                                                                const Policy& policy) const;

  // The handler's state is kept if the push handler has the same name, or is the same expression.
  absl::StatusOr<std::shared_ptr<const ShardTable>> WithHandlers(const ShardTable& table,
                                                                 const Handler& push,
                                                                 const Handler& pull) const;
};

// Begins an error about a preloaded table, as in `preloading "feat" from "feat.npy"`.
std::string DescribePreloading(const PreloadedTable& table);

}  // namespace rowfleet
