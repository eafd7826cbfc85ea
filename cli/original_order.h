// For `export`: a graph's rows in the order of the user's own nodes or edges.
#pragma once

#include "base/file.h"
#include "cli/commands.h"
#include "partition/id_map.h"

namespace rowfleet {

// `placed_by` is the policy of the table, which shows whether it belongs to this partitioning.
absl::StatusOr<IdMap> LoadOriginalOrder(const ExportFlags& flags, const Policy& placed_by);

// Fails if the checkpoint in `folder` says that it is of another partitioning.
absl::Status CheckSavedNumbering(const ExportFlags& flags, const std::string& folder);

// Appends a line for each row, which starts with the name or the id of the `first` one and those
// after it. For row 0 a header comes first.
absl::Status AppendCsv(const IdMap* order, int64_t first, const TensorView& rows, OutputFile& file);

}  // namespace rowfleet
