#pragma once

#include "rowfleet/v1/peer.pb.h"
#include "server/storage/shard.h"
#include "server/storage/table_builder.h"

namespace rowfleet {

// This partition's rows of every table of a checkpoint, beside those that the shard has.
absl::StatusOr<Mutation> PrepareRestore(const v1::Change::Restore& restore, const Shard& shard,
                                        const TableBuilder& builder);

}  // namespace rowfleet
