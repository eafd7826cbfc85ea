#pragma once

#include <memory>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "server/runtime/server_context.h"
#include "server/storage/shard_table.h"

namespace rowfleet {

// Does the slow and fallible part of making a table, away from the shard and its lock.
struct TableBuilder {
  // With `preloaded`, its rows are laid over the initializer's.
  absl::StatusOr<std::shared_ptr<const ShardTable>> Create(TableId id, const TableSpec& spec,
                                                           const Policy& policy,
                                                           const PreloadedTable* preloaded) const;

  // `read` gives runs of rows of each array, by the name of its state, or by "" for the table's
  // own.
  using Reader = std::function<absl::Status(const std::string& state, std::span<const int64_t> ids,
                                            const MutableTensorView& out)>;
  absl::StatusOr<std::shared_ptr<const ShardTable>> CreateFrom(TableId id, const TableSpec& spec,
                                                               const Policy& policy,
                                                               const Reader& read) const;

  // For rows that are to be copied in. Their memory on the host is counted, but not yet taken.
  absl::StatusOr<std::shared_ptr<const ShardTable>> CreateBlank(TableId id, const TableSpec& spec,
                                                                const Policy& policy) const;

  // The state stays if the push handler has the same name, or is the same expression.
  absl::StatusOr<std::shared_ptr<const ShardTable>> WithHandlers(const ShardTable& table,
                                                                 const Handler& push,
                                                                 const Handler& pull) const;

  absl::Status CheckRunning() const {
    return stopping.IsSet() ? Unavailable("the server is stopping") : absl::OkStatus();
  }

  ServerContext& server;
  Generation generation;
  const Event& stopping;
  bool takes_memory = true;
};

}  // namespace rowfleet
