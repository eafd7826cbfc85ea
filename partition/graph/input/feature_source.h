// One file of features, as text or as tensors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "partition/graph/input/edge_list.h"
#include "partition/graph/input/text_features.h"

namespace rowfleet {

// Either a column says whose each row is, which is then the *key*, or the rows are in order.
class FeatureSource {
 public:
  // `job` must outlive the result.
  static absl::StatusOr<FeatureSource> Open(const FeatureFile& file, PartitionJob& job);

  const FeatureFile& file() const { return file_; }

  // For node features, once `nodes` has the ends of all edges. If there is a key, it adds the nodes
  // that only this file has, and returns the ids of all its rows if those are names.
  absl::StatusOr<std::vector<int64_t>> MatchNodes(NodeSet& nodes);
  // For edge features. If the file names each row's ends too, they must be those of `edges`.
  absl::Status MatchEdges(const RecordFile<Edge>& edges, const NodeSet& sources,
                          const NodeSet& targets);

  // After one of those two: how many rows it has, unless there is a key.
  std::optional<int64_t> ordered_rows() const { return key_ ? std::nullopt : std::optional(rows_); }
  // Names it for an error.
  std::string Describe() const;

  // `nodes` has been numbered, and is null for edges.
  absl::StatusOr<std::vector<Feature>> Read(const NodeSet* nodes, int64_t rows) const;

 private:
  FeatureSource(FeatureFile file, PartitionJob& job) : file_(std::move(file)), job_(&job) {}

  absl::Status CountRows(int64_t expected);
  absl::Status FindKey(const NodeSet& nodes);
  absl::StatusOr<bool> ListsAllNodes(size_t column, const NodeSet& nodes) const;
  absl::Status CheckEnds(const RecordFile<Edge>& edges, const NodeSet& sources,
                         const NodeSet& targets) const;
  absl::StatusOr<std::vector<int64_t>> AddKeys(NodeSet& nodes);
  absl::StatusOr<std::vector<ColumnGroup>> GroupColumns(bool of_edges) const;

  FeatureFile file_;
  PartitionJob* job_;
  std::vector<StoredTensor> tensors_;
  std::optional<DelimitedFile> text_;
  std::optional<size_t> key_;
  int64_t rows_ = 0;
};

}  // namespace rowfleet
