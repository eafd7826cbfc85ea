// Runs custom handlers: users' code that a server was given under a name. They run in the table's
// HandlerPool, on copies that they keep for as long as they run, so one that returns late changes
// nothing. Call these with no lock held that another table needs.
#pragma once

#include <cstdint>
#include <span>

#include "server/storage/mutation.h"
#include "server/storage/shard_table.h"

namespace rowfleet {

// The caller must keep the table's other writers out until it has assigned the result.
CustomHandlerResult RunCustomPushHandler(const ShardTable& table, const PushedRows& pushed,
                                         std::optional<double> learning_rate,
                                         const HandlerPool::Watch& watch);

// `rows` has a copy of the row of each id, and gets what the handler makes of it.
absl::Status RunCustomPullHandler(const ShardTable& table, std::span<const int64_t> ids,
                                  std::byte* rows, const HandlerPool::Watch& watch);

}  // namespace rowfleet
