// One file of edges, as text or as an array.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "partition/graph/input/edge_columns.h"
#include "partition/graph/input/node_set.h"
#include "partition/graph/input/users_file.h"

namespace rowfleet {

struct Edge {
  int64_t source;
  int64_t target;
  friend auto operator<=>(const Edge&, const Edge&) = default;
};

class EdgeList {
 public:
  // What a Matrix Market file says of itself. Its ids count from 1.
  struct Matrix {
    int64_t rows;
    int64_t columns;
    bool is_symmetric;
  };

  // Reads just enough to know the file's layout. `job` must outlive the result.
  static absl::StatusOr<EdgeList> Open(const EdgeFile& file, PartitionJob& job);

  const EdgeFile& file() const { return file_; }
  const std::optional<DelimitedFile>& text() const { return text_; }
  const EdgeColumns& columns() const { return columns_; }
  const std::optional<Matrix>& matrix() const { return matrix_; }

  bool SourcesAreNames() const { return HasNames(columns_.source); }
  bool TargetsAreNames() const { return HasNames(columns_.target); }

  // Gives the edges with the ids of NodeSet::Parse(). The two sets may be one.
  absl::StatusOr<RecordFile<Edge>> Read(NodeSet& sources, NodeSet& targets) const;

  // For a list with no type: fails if its two ends seem to be different kinds of thing whose ids
  // overlap, as those of users and items do.
  absl::Status CheckIsOfOneType(const RecordFile<Edge>& edges, const NodeSet& nodes) const;

 private:
  EdgeList(EdgeFile file, PartitionJob& job) : file_(std::move(file)), job_(&job) {}

  absl::Status OpenText(const std::string& path);
  absl::Status OpenMatrixMarket();
  bool HasNames(size_t column) const;
  absl::Status ReadText(NodeSet& sources, NodeSet& targets, RecordFile<Edge>& edges) const;
  absl::Status CheckFirstLine(const RecordFile<Edge>& edges, const NodeSet& sources,
                              const NodeSet& targets) const;
  void NoteLayout(const NodeSet& sources, const NodeSet& targets) const;

  EdgeFile file_;
  PartitionJob* job_;
  std::optional<DelimitedFile> text_;
  EdgeColumns columns_;
  std::optional<Matrix> matrix_;
  StoredTensor array_;  // Unless there is text.
};

// Reads the ids of a whole list into memory. Nodes that have names are numbered as they occur.
absl::StatusOr<std::vector<Edge>> ReadEdgeList(const std::string& path);

}  // namespace rowfleet
