#pragma once

#include <cstdint>
#include <vector>

#include "partition/graph/cut.h"

namespace rowfleet {

// Where each part's ids begin, for all types of node, or of edge. New ids run part by part, and
// within a part keep the user's order. As in DGL, each type counts its own from 0, and
// *homogeneous* ids count all types together, by part and then by type.
class IdRanges {
 public:
  // `counts` is [types][parts].
  explicit IdRanges(const std::vector<std::vector<int64_t>>& counts);

  const std::vector<int64_t>& starts(size_t type) const { return starts_[type]; }  // [parts + 1]
  int64_t Count(size_t type, size_t part) const {
    return starts_[type][part + 1] - starts_[type][part];
  }
  int64_t CountIn(size_t part) const {
    return HomogeneousStart(0, part + 1) - HomogeneousStart(0, part);
  }
  int64_t total() const { return homogeneous_.back(); }

  int64_t HomogeneousStart(size_t type, size_t part) const {
    return homogeneous_[part * starts_.size() + type];
  }
  size_t PartOf(size_t type, int64_t id) const;
  int64_t ToHomogeneous(size_t type, int64_t id) const;
  // The part and the type of a homogeneous id.
  std::pair<size_t, size_t> Locate(int64_t homogeneous) const;

 private:
  std::vector<std::vector<int64_t>> starts_;
  std::vector<int64_t> homogeneous_;
};

// As in DGL, an edge belongs to the part of its target.
struct Renumbering {
  static absl::StatusOr<Renumbering> Of(const InputGraph& graph, Owners owners, size_t parts);

  size_t parts;
  Owners owners;
  IdRanges nodes;
  IdRanges edges;
  int64_t cut_edges = 0;  // Of those that are listed.
};

}  // namespace rowfleet
