#pragma once

#include <limits>
#include <vector>

#include "collective/group_info.h"

namespace rowfleet::collective {

// Consecutive elements of the flat vector, all of one dtype, that travel in one message.
struct Chunk {
  size_t bytes() const { return elements * SizeOf(dtype); }

  int64_t begin;
  int64_t elements;
  DType dtype;
};

// Lays a round's tensors end to end as one flat vector, without copying them. In an all-gather or a
// reduce-scatter, where each peer has a block of every tensor, the vector is ordered by node, so
// that a node's blocks lie together. Immutable.
class FlatLayout {
 public:
  // The range of the vector that holds one tensor, or one peer's block of a tensor.
  struct Extent {
    size_t bytes() const { return elements * SizeOf(dtype); }

    int64_t begin;
    int64_t elements;
    DType dtype;
    int tensor;   // An index into the signature's tensors.
    PeerId peer;  // The block's peer, if the round has blocks.
  };

  // `signature` must have passed CheckSignature().
  FlatLayout(const v1::Terms& signature, const GroupInfo& group);

  const std::vector<Extent>& extents() const { return extents_; }
  int64_t elements() const { return elements_; }
  size_t bytes() const { return bytes_; }

  // The index of the extent that contains `element`.
  size_t ExtentAt(int64_t element) const;

  // Splits [begin, end) into chunks of at most `max_bytes` in any encoding, and into enough of them
  // that sending and reducing overlap.
  std::vector<Chunk> SplitIntoChunks(int64_t begin, int64_t end, size_t max_bytes) const;

 private:
  int64_t TargetChunkElements(int64_t part_elements, DType dtype) const;

  v1::Terms::Op op_;
  // The lowest bandwidth that any node has declared, in Gbit/s.
  double least_bandwidth_ = std::numeric_limits<double>::infinity();
  std::vector<Extent> extents_;
  int64_t elements_ = 0;
  size_t bytes_ = 0;
};

}  // namespace rowfleet::collective
