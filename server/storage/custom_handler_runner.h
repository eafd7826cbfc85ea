// Running a table's registered code.
#pragma once

#include <cstdint>
#include <span>

#include "server/storage/mutation.h"
#include "server/storage/shard_table.h"

namespace rowfleet {

// Works on copies of the rows. Other writers are kept out until the outcome has been assigned.
CustomHandlerResult RunCustomPushHandler(const ShardTable& table, const PushedRows& pushed,
                                         std::optional<double> learning_rate);

// `rows` are copies, one for each id.
absl::Status RunCustomPullHandler(const ShardTable& table, std::span<const int64_t> ids,
                                  std::byte* rows);

}  // namespace rowfleet
