#pragma once

#include <limits>
#include <vector>

#include "collective/lineup.h"

namespace rowfleet::collective {

// Consecutive elements of one dtype, which travel in one message.
struct Chunk {
  size_t bytes() const { return elements * SizeOf(dtype); }

  int64_t begin;
  int64_t elements;
  DType dtype;
};

// A round's tensors as one long vector. Where each peer has a block, it is ordered by node, so that
// a node's blocks lie together.
class Flat {
 public:
  // A tensor, or one peer's block of it.
  struct Strand {
    size_t bytes() const { return elements * SizeOf(dtype); }

    int64_t begin;
    int64_t elements;
    DType dtype;
    int tensor;
    PeerId peer;  // If there are blocks.
  };

  // `terms` has been checked.
  Flat(const v1::Terms& terms, const Lineup& lineup);

  const std::vector<Strand>& strands() const { return strands_; }
  int64_t elements() const { return elements_; }
  size_t bytes() const { return bytes_; }

  // The index of the strand that has this element.
  size_t StrandAt(int64_t element) const;

  // Into chunks that are at most `max_bytes` in any encoding, and enough of them to overlap.
  std::vector<Chunk> Cut(int64_t begin, int64_t end, size_t max_bytes) const;

 private:
  int64_t WantedElements(int64_t stretch, DType dtype) const;

  v1::Terms::Op op_;
  double least_bandwidth_ = std::numeric_limits<double>::infinity();  // Of those known, in Gbit/s.
  std::vector<Strand> strands_;
  int64_t elements_ = 0;
  size_t bytes_ = 0;
};

}  // namespace rowfleet::collective
