// The graph.dgl of one part of a partitioned graph, which DGL's save_graphs() wrote: one relation,
// as coordinates or as compressed rows or columns, whose nodes and edges have the field "_ID".
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tensor/files/stored_tensor.h"

namespace rowfleet {

class DglGraphFile {
 public:
  // Some edges, with their "_ID" and that of their ends.
  struct Block {
    std::vector<int64_t> ids;
    std::vector<int64_t> sources;
    std::vector<int64_t> targets;
  };

  using Visitor = std::function<absl::Status(const Block&)>;

  // Reads only the headers.
  static absl::StatusOr<DglGraphFile> Open(const std::string& path);

  // Visits all edges, in the file's order. It holds 8 bytes for each node meanwhile, and for a
  // compressed file 8 more for each node and each edge. Empty blocks come while it reads those.
  // An error from `visit` ends it.
  absl::Status ForEachBlock(const Visitor& visit) const;

 private:
  // The numbers are DGL's.
  enum Format { kCoordinates = 1, kRows = 2, kColumns = 4 };

  // As coordinates, an entry is a row and a column. Otherwise `rows` says where each row's entries
  // begin. For kColumns, rows are the edges' targets.
  struct Matrix {
    Format format = kCoordinates;
    StoredTensor rows;
    StoredTensor columns;
    StoredTensor edges;  // Each entry's row in the edges' fields. If empty, that is its own index.
  };

  class Parser;

  Matrix matrix_;
  StoredTensor node_ids_;
  StoredTensor edge_ids_;
};

}  // namespace rowfleet
