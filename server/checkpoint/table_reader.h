#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rowfleet/table_spec.h"
#include "server/checkpoint/layered_tensor.h"
#include "server/checkpoint/manifest.h"
#include "server/storage/row_store.h"

namespace rowfleet {

// The name of the tensor that lists which rows `tensor` has, if it has only some.
inline std::string SavedIndexName(const std::string& tensor) { return "index." + tensor; }

// Reads a table of a checkpoint by global id, however it was partitioned, and through the chain of
// an incremental checkpoint. It verifies each file before it first uses it. A keyed table is read
// through a KeyedTableReader instead, which builds on this.
class TableReader {
 public:
  // `checkpoint` must outlive the reader. `policies` are those from its ReadPolicies().
  static absl::StatusOr<TableReader> Open(const SavedCheckpoint& checkpoint, int index,
                                          const std::vector<Policy>& policies, Watch watch);

  const TableSpec& spec() const { return spec_; }
  const Policy& policy() const { return policy_; }  // The one that placed the saved rows.
  const Watch& watch() const { return watch_; }

  // `ids` must all differ, and be within the table. `out` has the array's dtype and row shape, and
  // one row for each id.
  absl::Status Read(const std::string& state, std::span<const int64_t> ids,
                    const MutableTensorView& out);

  // Finds a tensor of one saved partition. It fails unless that has this dtype and row shape, and
  // as many `rows`, if those are given.
  absl::StatusOr<LayeredTensor> OpenTensor(int partition, const std::string& name, DType dtype,
                                           const Shape& row_shape, std::optional<int64_t> rows);

 private:
  TableReader(const SavedCheckpoint& checkpoint, TableSpec spec, Policy policy, Watch watch)
      : checkpoint_(&checkpoint),
        spec_(std::move(spec)),
        policy_(std::move(policy)),
        watch_(std::move(watch)) {}

  // The tensors in the file that one checkpoint of the chain has for a partition.
  absl::StatusOr<std::span<const StoredTensor>> OpenPart(const SavedCheckpoint& link,
                                                         int partition);
  absl::Status ReadShare(int partition, std::span<const int64_t> rows,
                         const MutableTensorView& like, std::byte* out);

  const SavedCheckpoint* checkpoint_;
  TableSpec spec_;
  Policy policy_;
  Watch watch_;
  std::map<std::string, std::vector<StoredTensor>> files_;  // Those that are verified, by path.

  // The array that was last read, and its tensors by partition.
  std::string state_;
  std::map<int, LayeredTensor> tensors_;
};

}  // namespace rowfleet
