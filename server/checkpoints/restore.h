#pragma once

#include "rowfleet/v1/peer.pb.h"
#include "server/shard.h"
#include "server/table_builder.h"

namespace rowfleet {

// This partition's rows of every table of a checkpoint, beside those that the shard has.
absl::StatusOr<Entry> PrepareRestore(const v1::Change::Restore& restore, const Shard& shard,
                                     const TableBuilder& builder);

}  // namespace rowfleet
