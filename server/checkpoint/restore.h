#pragma once

#include "rowfleet/v1/peer.pb.h"
#include "server/storage/shard.h"
#include "server/storage/table_builder.h"

namespace rowfleet {

// Reads this partition's rows of every table of a checkpoint, and gives the mutation that installs
// them. Until that is applied they take memory beside the shard's own tables.
absl::StatusOr<Mutation> PrepareRestore(const v1::Change::Restore& restore, const Shard& shard,
                                        const TableBuilder& builder);

}  // namespace rowfleet
