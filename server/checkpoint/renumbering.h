// Restores a graph's tables onto another partitioning of the same graph, whose ids differ.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "partition/part_config.h"
#include "rowfleet/server.h"
#include "server/checkpoint/manifest.h"

namespace rowfleet {

// Records, in a checkpoint's folder, which partitioning the fleet serves, if it serves one.
absl::Status WritePartitioningRecord(const std::string& folder,
                                     const std::optional<ServedGraph>& graph);

// Its members are empty if there is no record.
absl::StatusOr<ServedGraph> ReadPartitioningRecord(const std::string& folder);

class Renumberer {
 public:
  // Gives nothing if the saved ids mean what the fleet's do. `saved_policies` are the checkpoint's.
  static absl::StatusOr<std::optional<Renumberer>> For(const SavedCheckpoint& saved,
                                                       const std::vector<Policy>& saved_policies,
                                                       const std::optional<ServedGraph>& graph,
                                                       const std::optional<PartitionBook>& book,
                                                       const RestoredGraph& restored);

  const PartitionBook& book() const { return now_.book; }

  // For each of a dense table's ids, the id that has its saved row. Null if that is the same. The
  // result lasts until the next call.
  absl::StatusOr<const std::vector<int64_t>*> SavedIdsOf(const TableSpec& spec);

 private:
  Renumberer(PartConfig before, PartConfig now, std::map<std::string, std::string> table_types)
      : before_(std::move(before)), now_(std::move(now)), table_types_(std::move(table_types)) {}

  // The policy of the type whose ids the table has, or "" for none.
  absl::StatusOr<std::string> TypeOf(const TableSpec& spec) const;

  PartConfig before_;
  PartConfig now_;
  std::map<std::string, std::string> table_types_;
  std::string matched_type_;
  std::vector<int64_t> saved_ids_;
};

}  // namespace rowfleet
