// Turns a strategy into what one node sends and receives in a round. Pure logic: every node
// computes its own plan from the same inputs, so the plans fit together without any messages.
//
// A strategy splits the flat vector into parts, and gives every part a centre, which is the node
// that produces the part's result. Contributions flow to the centre along a tree, and are combined
// on the way; the result flows out along another tree. For an all-reduce of V elements among n
// nodes:
//
//   strategy     parts       shape        hops        elements that the busiest node sends
//   centralized  1           star         2           (n - 1) V
//   tree(k)      1           k-ary tree   2 log_k n   (k + 1) V
//   ring         n           chain        2 (n - 1)   2 V (n - 1) / n
//   balanced     n           star         2           V + (n - 2) p, if its own part has p
//   server       per server  star         2           V, and a server with a part of p sends n p
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "collective/flat_layout.h"

namespace rowfleet::collective {

// How one part passes through one node: towards the centre, and back out as a result.
struct PartRoute {
  bool is_centre() const { return !inputs.empty() && parent == kNoNode; }

  int part = 0;
  std::vector<Chunk> chunks;

  // The nodes whose chunks this node combines, in this order. It may be one of them itself.
  std::vector<int> inputs;
  int parent = kNoNode;  // The next node towards the centre, which gets the combined chunks.

  int result_from = kNoNode;
  std::vector<int> result_to;
  bool stores_result = false;  // This node's own outputs need the result.
};

// In the server strategy, the part that one partition's primary reduces or forwards.
struct ServerPart {
  int partition = 0;
  std::vector<Chunk> chunks;
  v1::Work work;  // Round::Start() fills in its group, round and fingerprint.
};

struct Plan {
  std::vector<PartRoute> routes;
  std::vector<ServerPart> server_parts;

  double divisor = 1;           // What a mean divides the sum by.
  std::vector<double> weights;  // Empty, or one for each node.
};

// Makes the plan of node `self`. Fails, with the same error on every node, if the root is not in
// the group, or the strategy needs a link between nodes of which neither listens.
absl::StatusOr<Plan> MakePlan(const v1::Terms& signature, const FlatLayout& layout,
                              const GroupInfo& group, int self);

}  // namespace rowfleet::collective
