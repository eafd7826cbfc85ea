// A HopSampler draws edges of one type for a list of one partition's nodes. Servers run it, and so
// do clients that have mapped a server's index.
//
// A node's edges are a pure function of the seed, the node and its subgraph's number. So they do
// not depend on which other nodes are asked for, on which copy answers, or on how often it is
// asked.
//
// The work for a node is about that of its fanout, times the logarithm of its degree where there
// are weights or times. The memory is that of the list and of one node's fanout.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "sampling/graph_index.h"

namespace rowfleet {

inline constexpr int64_t kAllEdges = -1;
inline constexpr int64_t kMaxFanout = 1 << 20;

absl::Status CheckFanout(int64_t fanout);

struct Hop {
  std::span<const int64_t> nodes;
  std::span<const int64_t> subgraphs = {};  // Empty, or one for each node.
  std::span<const int64_t> times = {};      // One for each node, if the edges are ordered by time.
  int64_t fanout = kAllEdges;
  bool replace = false;
  bool latest = false;
  uint64_t seed = 0;
};

struct SampledEdge {
  int64_t neighbor;
  int64_t id;
};

class HopSampler {
 public:
  // Checks the hop, and counts each node's edges. Both arguments' memory must outlive the sampler.
  static absl::StatusOr<HopSampler> Begin(const Adjacency& adjacency, const Hop& hop);

  // How many edges each node gets.
  const std::vector<int64_t>& counts() const { return counts_; }

  // How many edges have yet to be drawn.
  int64_t remaining() const { return remaining_; }

  // Draws the next edges, in the order of their nodes. `out` has room for at most remaining().
  void Draw(std::span<SampledEdge> out);

 private:
  HopSampler(const Adjacency& adjacency, const Hop& hop) : adjacency_(adjacency), hop_(hop) {}

  void BeginNode(size_t node);

  Adjacency adjacency_;
  Hop hop_;
  std::vector<IdRun> candidates_;  // For each node, the positions of the edges that it may get.
  std::vector<int64_t> counts_;
  int64_t remaining_ = 0;

  // The node that is being drawn has the positions in `run_`, or else those in `chosen_`, left.
  size_t next_node_ = 0;
  IdRun run_;
  std::vector<int64_t> chosen_;
};

}  // namespace rowfleet
