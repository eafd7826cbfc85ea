// Fills the memory of a GraphIndex. A plain index is built from a partition's edges, and one in the
// order of weight or of time from a plain one. Each takes two steps, so that the caller can provide
// the memory in between.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "rowfleet/tensor.h"
#include "sampling/graph_index.h"
#include "sampling/partition_edges.h"

namespace rowfleet {

// The shapes of a partition's plain index, but for their numbers of edges, which are 0.
std::vector<AdjacencyShape> PlainShapes(const GraphSchema& schema, int partition, bool outgoing);

// Reads the edges twice: to count each node's, and to put them in their places. Beside the index it
// needs 8 bytes for each node and edge type.
class IndexBuilder {
 public:
  // Fails unless the incoming edges are as many as the schema says.
  static absl::StatusOr<IndexBuilder> Count(const GraphSchema& schema, int partition, bool outgoing,
                                            EdgeSource source);

  const std::vector<AdjacencyShape>& shapes() const { return shapes_; }

  // `index` must be new, and have these shapes. Call it once.
  absl::Status Fill(const GraphIndex& index);

 private:
  IndexBuilder(bool outgoing, EdgeSource source)
      : outgoing_(outgoing), source_(std::move(source)) {}

  // Calls `visit` with each of the partition's edges, and the entry of its node in `slots_`.
  template <typename Visitor>
  absl::Status ForEachOwnEdge(Visitor visit);

  bool outgoing_;
  EdgeSource source_;
  std::vector<AdjacencyShape> shapes_;
  // By type and node: its number of edges, and during Fill() the position of its next.
  std::vector<std::vector<int64_t>> slots_;
};

// The weights or the times of one edge type.
struct EdgeValues {
  // Writes an element of `dtype` for each id.
  using Reader = std::function<absl::Status(std::span<const int64_t> ids, std::byte* out)>;

  Reader read = nullptr;  // Null if the type has none, and keeps its order.
  DType dtype = DType::kInt64;
  bool of_neighbors = false;  // The ids are those of the edges' neighbours, and not of the edges.
};

// `values` has an entry for each edge type.
std::vector<AdjacencyShape> OrderedShapes(const GraphIndex& plain, EdgeOrder order,
                                          std::span<const EdgeValues> values);

// `ordered` must be new, and have the OrderedShapes(). Weights must be finite and not negative.
// `check` is called every so many edges, and an error from it ends the work.
absl::Status FillOrdered(const GraphIndex& plain, std::span<const EdgeValues> values,
                         const GraphIndex& ordered, const std::function<absl::Status()>& check);

}  // namespace rowfleet
