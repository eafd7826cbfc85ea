// Running a table's registered code.
#pragma once

#include <cstdint>
#include <span>

#include "server/storage/mutation.h"
#include "server/storage/shard_table.h"

namespace rowfleet {

// Works on copies of the rows. Other writers are kept out until the outcome has been assigned.
absl::StatusOr<CustomHandlerResult> RunCustomPushHandler(const ShardTable& table,
                                                         const Handler& handler,
                                                         const PushedRows& pushed);

// `rows` are copies, one for each id.
absl::Status RunCustomPullHandler(const ShardTable& table, std::span<const int64_t> ids,
                                  std::byte* rows);

}  // namespace rowfleet
