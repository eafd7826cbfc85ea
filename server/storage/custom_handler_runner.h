// Runs custom handlers: users' code that a server was given under a name.
#pragma once

#include <cstdint>
#include <span>

#include "server/storage/mutation.h"
#include "server/storage/shard_table.h"

namespace rowfleet {

// Runs the handler on copies of the rows. The caller must keep other writers out until it has
// assigned the result to the table.
CustomHandlerResult RunCustomPushHandler(const ShardTable& table, const PushedRows& pushed,
                                         std::optional<double> learning_rate);

// `rows` has a copy of the row of each id, which the handler changes in place.
absl::Status RunCustomPullHandler(const ShardTable& table, std::span<const int64_t> ids,
                                  std::byte* rows);

}  // namespace rowfleet
