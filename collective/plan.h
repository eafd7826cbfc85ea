// The strategies. Pure logic.
//
// Each cuts the vector into stretches, and gives every stretch a centre. Contributions flow to the
// centre along a tree, and are combined on the way; the result flows out along another. For an
// all-reduce of V elements among n nodes:
//
//   strategy     stretches  shape        hops        elements that the busiest node sends
//   centralized  1          star         2           (n - 1) V
//   tree(k)      1          k-ary tree   2 log_k n   (k + 1) V
//   ring         n          chain        2 (n - 1)   2 V (n - 1) / n
//   balanced     n          star         2           V + (n - 2) p, for its own stretch of p
//   server       per server star         2           V, and a server n p
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "collective/flat_layout.h"

namespace rowfleet::collective {

// What one node does for one stretch.
struct PartRoute {
  bool is_centre() const { return !inputs.empty() && parent == kNoNode; }

  int part = 0;
  std::vector<Chunk> chunks;

  // The nodes whose chunks it combines, in this order. It may be one of them.
  std::vector<int> inputs;
  int parent = kNoNode;  // Where the combination goes.

  int result_from = kNoNode;
  std::vector<int> result_to;
  bool stores_result = false;  // The result is for it too.
};

// What all nodes ask of one partition's primary.
struct ServerPart {
  int partition = 0;
  std::vector<Chunk> chunks;
  v1::Work work;  // All but its group, round and fingerprint.
};

struct Plan {
  std::vector<PartRoute> routes;
  std::vector<ServerPart> server_parts;

  double divisor = 1;
  std::vector<double> weights;  // None, or one for each node.
};

// For the node `self`. An error, the same for all nodes, if the strategy needs a link that cannot
// be made.
absl::StatusOr<Plan> MakePlan(const v1::Terms& signature, const FlatLayout& layout,
                              const GroupInfo& group, int self);

}  // namespace rowfleet::collective
