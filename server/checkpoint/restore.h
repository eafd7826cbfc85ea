#pragma once

#include "rowfleet/v1/checkpoint.pb.h"
#include "rowfleet/v1/peer.pb.h"
#include "server/storage/shard.h"
#include "server/storage/table_builder.h"

namespace rowfleet {

// The places in the manifest of the tables that `restore` names, or of all if it names none.
absl::StatusOr<std::vector<int>> TablesToRestore(const v1::Change::Restore& restore,
                                                 const v1::Manifest& manifest);

// Reads this partition's rows of those tables, and gives the mutation that installs them.
// Until that is applied they take memory beside the shard's own tables.
absl::StatusOr<Mutation> PrepareRestore(const v1::Change::Restore& restore, const Shard& shard,
                                        const TableBuilder& builder);

}  // namespace rowfleet
