// A GraphIndex lists the edges of each node of one partition, in one direction, as compressed
// columns: for each edge type, an array of edges in the order of their nodes, and an array of where
// each node's edges begin. It is a view of one flat block of memory, so a client on the server's
// host can map it, and a backup can copy it.
//
// Every number takes as few whole bytes as its largest value needs. With under 2^32 nodes of a type
// and edges in a partition, an edge takes at most 12 bytes, and a node 4 for each of its edge
// types.
//
// Threads: index_builder.h fills the memory. After that it never changes, and any thread may read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "sampling/graph_schema.h"

namespace rowfleet {

// Numbers from 0 up, each `width` bytes long and `stride` bytes from the last. The memory must go
// on for 8 bytes after the last.
class PackedInts {
 public:
  PackedInts() = default;
  PackedInts(std::byte* data, size_t width, size_t stride)
      : data_(data), width_(width), stride_(stride), mask_(~uint64_t{0} >> (64 - 8 * width)) {}

  int64_t operator[](int64_t index) const {
    uint64_t word;
    std::memcpy(&word, data_ + index * stride_, sizeof word);
    return static_cast<int64_t>(word & mask_);
  }

  void Set(int64_t index, int64_t value) const {
    std::memcpy(data_ + index * stride_, &value, width_);
  }

  void Prefetch(int64_t index) const { __builtin_prefetch(data_ + index * stride_, 0, 2); }

 private:
  std::byte* data_ = nullptr;
  size_t width_ = 0;
  size_t stride_ = 0;
  uint64_t mask_ = 0;
};

// How each node's edges are sorted. The numbers are those of GraphIndexKey.Order.
enum class EdgeOrder : int64_t { kNone = 0, kWeight = 1, kTime = 2 };

// What decides the size of one edge type's arrays. An index begins with these.
struct AdjacencyShape {
  friend bool operator==(const AdjacencyShape&, const AdjacencyShape&) = default;

  IdRun nodes;             // The nodes whose edges are listed.
  int64_t neighbor_limit;  // The number of nodes of the neighbours' type.
  IdRun edge_ids;          // Every edge's id is one of these.
  int64_t edges;           // There is room for so many.
  EdgeOrder order = EdgeOrder::kNone;
  int64_t has_positions = 0;
};

// The edges of one type. An edge's *position* is its index in the arrays, and those of the
// partition's node n are at [offsets[n], offsets[n + 1]).
struct Adjacency : AdjacencyShape {
  PackedInts offsets;
  PackedInts neighbors;
  PackedInts local_ids;  // The edges' ids, less `edge_ids.first`.
  PackedInts positions;  // By local id, if `has_positions`.

  // In the order of weight: the sum of the node's weights up to and with each edge's. The lightest
  // come first, so that no weight is lost in the sum of much greater ones.
  double* cumulative_weights = nullptr;
  int64_t* times = nullptr;  // In the order of time.
};

class GraphIndex {
 public:
  static size_t BytesFor(std::span<const AdjacencyShape> shapes);

  // Lays out an index with no edges in `memory`, which has BytesFor(shapes) zeros.
  static GraphIndex Create(std::span<const AdjacencyShape> shapes, std::span<std::byte> memory);

  // Views an index that has been built, maybe by another process. `memory` must outlive the view.
  static absl::StatusOr<GraphIndex> Open(std::span<std::byte> memory);

  // By edge type.
  const std::vector<Adjacency>& types() const { return types_; }

  // The edges that there is room for, over all types.
  int64_t edges() const;

 private:
  // Returns the size of the index. With a null `start` it does no more.
  size_t LayOut(std::span<const AdjacencyShape> shapes, std::byte* start);

  std::vector<Adjacency> types_;
};

}  // namespace rowfleet
