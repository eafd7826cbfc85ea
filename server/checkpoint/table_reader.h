#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "rowfleet/table_spec.h"
#include "server/checkpoint/manifest.h"
#include "tensor/files/stored_tensor.h"

namespace rowfleet {

// The name in a part's file of the table's own rows, if `state` is empty, or of a handler's state.
inline std::string SavedTensorName(const std::string& state) {
  return state.empty() ? "rows" : "state." + state;
}

// Reads a table of a checkpoint by global id, however it was partitioned. It verifies each file
// before it first uses it.
class TableReader {
 public:
  // `checkpoint` must outlive the reader. `policies` are those from its ReadPolicies().
  static absl::StatusOr<TableReader> Open(const SavedCheckpoint& checkpoint, int index,
                                          const std::vector<Policy>& policies, Watch watch);

  const TableSpec& spec() const { return spec_; }

  // `ids` must be ascending and within the table. `out` has the array's dtype and row shape, and
  // one row for each id.
  absl::Status Read(const std::string& state, std::span<const int64_t> ids,
                    const MutableTensorView& out);

 private:
  TableReader(const SavedCheckpoint& checkpoint, int index, TableSpec spec, Policy policy,
              Watch watch)
      : checkpoint_(&checkpoint),
        index_(index),
        spec_(std::move(spec)),
        policy_(std::move(policy)),
        watch_(std::move(watch)) {}

  absl::StatusOr<const StoredTensor*> Find(int partition, const std::string& state,
                                           const MutableTensorView& like);

  const SavedCheckpoint* checkpoint_;
  int index_;
  TableSpec spec_;
  Policy policy_;
  Watch watch_;
  std::map<int, std::vector<StoredTensor>> parts_;  // The verified files, by partition.
};

}  // namespace rowfleet
