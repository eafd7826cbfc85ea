#pragma once

#include <map>
#include <optional>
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

// The name of the tensor that lists which rows that one has, if it has only some.
inline std::string SavedIndexName(const std::string& state) {
  return "index." + SavedTensorName(state);
}

// Reads a table of a checkpoint by global id, however it was partitioned, and through the chain of
// an incremental checkpoint. It verifies each file before it first uses it.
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
  // What one checkpoint has of one array in one partition.
  struct Layer {
    StoredTensor tensor;
    std::optional<std::vector<int64_t>> index;  // Its local rows, unless it has them all.
  };

  TableReader(const SavedCheckpoint& checkpoint, TableSpec spec, Policy policy, Watch watch)
      : checkpoint_(&checkpoint),
        spec_(std::move(spec)),
        policy_(std::move(policy)),
        watch_(std::move(watch)) {}

  absl::StatusOr<Layer> OpenLayer(const SavedCheckpoint& link, int partition,
                                  const MutableTensorView& like);
  absl::Status ReadShare(int partition, std::span<const int64_t> rows,
                         const MutableTensorView& like, std::byte* out);

  const SavedCheckpoint* checkpoint_;
  TableSpec spec_;
  Policy policy_;
  Watch watch_;
  std::map<std::string, std::vector<StoredTensor>> files_;  // Those that are verified, by path.

  // The array that was last read, and its layers by partition. The first has all the rows, and each
  // later one is newer.
  std::string state_;
  std::map<int, std::vector<Layer>> layers_;
};

}  // namespace rowfleet
