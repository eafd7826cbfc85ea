#include "collective/plan.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "collective/round_signature.h"
#include "rowfleet/balance.h"

namespace rowfleet::collective {
namespace {

using v1::Terms;

// Up to this size, a round's time depends on the number of messages rather than on their bytes.
constexpr size_t kSmallBytes = 64 << 10;

struct Part {
  int64_t begin;
  int64_t end;
  int source = kNoNode;  // The only node that has the data. kNoNode in a reduction.
  int sink = kNoNode;    // The only node that gets the result, or else all but the source do.
  int centre = kNoNode;
};

Terms::Strategy ChooseStrategy(const Terms& signature, const FlatLayout& layout,
                               const GroupInfo& group) {
  constexpr int kMostFullyLinked = 32;
  if (signature.strategy() != Terms::STRATEGY_AUTO) return signature.strategy();
  if (group.hub() == kNoNode) return Terms::STRATEGY_SERVER;
  if (layout.bytes() <= kSmallBytes) return Terms::STRATEGY_CENTRALIZED;
  const bool alike = std::ranges::all_of(group.proto().nodes(), [&](const v1::GroupNode& node) {
    return !node.address().empty() && node.bandwidth() == group.node(0).bandwidth();
  });
  // Weights are applied at a part's centre, so a weighted mean needs a star.
  return alike && group.size() > kMostFullyLinked && !group.proto().weighted()
             ? Terms::STRATEGY_RING
             : Terms::STRATEGY_BALANCED;
}

// Splits the vector wherever its source or its sink changes. The centres are left unset.
std::vector<Part> Ranges(const Terms& signature, const FlatLayout& layout, const GroupInfo& group) {
  std::vector<Part> ranges;
  const auto add = [&](int64_t begin, int64_t end, int node) {
    ranges.push_back({begin, end});
    (Reduces(signature) ? ranges.back().sink : ranges.back().source) = node;
  };
  if (!HasBlocks(signature)) {
    add(0, layout.elements(), signature.has_root() ? group.NodeOf(signature.root()) : kNoNode);
    return ranges;
  }
  const int64_t block = layout.elements() / std::ssize(group.peers());
  for (int node = 0; node < group.size(); ++node) {
    const int64_t begin = node == 0 ? 0 : ranges.back().end;
    add(begin, begin + block * group.node(node).peers_size(), node);
  }
  return ranges;
}

int OwnerOf(const Part& range) { return std::max(range.source, range.sink); }

// Splits `whole` into one part for each node, with that node as its centre.
std::vector<Part> SplitAmongNodes(Part whole, std::span<const int64_t> sizes) {
  std::vector<Part> parts;
  for (int node = 0; node < std::ssize(sizes); ++node) {
    parts.push_back({whole.begin, whole.begin + sizes[node], whole.source, whole.sink, node});
    whole.begin += sizes[node];
  }
  return parts;
}

absl::StatusOr<std::vector<int64_t>> BalancedSizes(const FlatLayout& layout,
                                                   const GroupInfo& group) {
  constexpr int64_t kLeastPart = 256;
  std::vector<Bandwidth> bandwidths(group.size());
  for (int node = 0; node < group.size(); ++node) {
    if (group.node(node).bandwidth() > 0) bandwidths[node] = group.node(node).bandwidth();
    if (!group.Listens(node) && group.size() > 1) bandwidths[node] = 0;
  }
  RF_ASSIGN_OR_RETURN(Balance balance, BalanceParts(layout.elements(), bandwidths, kLeastPart));
  return std::move(balance.parts);
}

absl::StatusOr<std::vector<Part>> PlaceParts(Terms::Strategy strategy, const Terms& signature,
                                             const FlatLayout& layout, const GroupInfo& group) {
  std::vector<Part> parts = Ranges(signature, layout, group);
  if (strategy == Terms::STRATEGY_BALANCED && !HasBlocks(signature)) {
    RF_ASSIGN_OR_RETURN(const std::vector<int64_t> sizes, BalancedSizes(layout, group));
    return SplitAmongNodes(parts[0], sizes);
  }
  if (strategy == Terms::STRATEGY_RING && OwnerOf(parts[0]) == kNoNode) {
    std::vector<int64_t> sizes(group.size(), layout.elements() / group.size());
    for (int64_t node = 0; node < layout.elements() % group.size(); ++node) ++sizes[node];
    return SplitAmongNodes(parts[0], sizes);
  }
  for (Part& part : parts) {
    const bool around_owner = !HasBlocks(signature) || strategy == Terms::STRATEGY_RING ||
                              strategy == Terms::STRATEGY_BALANCED;
    part.centre = around_owner ? OwnerOf(part) : kNoNode;
    if (strategy == Terms::STRATEGY_TREE || strategy == Terms::STRATEGY_RING) {
      part.centre = std::max(part.centre, 0);
    } else if (part.centre == kNoNode || !group.Listens(part.centre)) {
      part.centre = group.hub();
    }
  }
  return parts;
}

// The two trees around one centre: contributions flow in along one, and results out along the
// other.
struct Trees {
  // The neighbour of `node` on the side of the centre: the node that it sends contributions to or,
  // if `for_results`, gets results from.
  int Inward(int node, bool for_results) const {
    if (strategy == Terms::STRATEGY_RING) return (node + (for_results ? nodes - 1 : 1)) % nodes;
    if (strategy != Terms::STRATEGY_TREE) return centre;
    // The tree is numbered like a heap: the centre first, then the other nodes in order.
    const int above = ((node < centre ? node + 1 : node) - 1) / fanout;
    if (above == 0) return centre;
    return above <= centre ? above - 1 : above;
  }

  Terms::Strategy strategy;
  int fanout;
  int nodes;
  int centre;
};

// Returns each node's Inward() neighbour, for the nodes on a path to the centre from a node that
// satisfies `is_end`. The centre and all other nodes get kNoNode.
template <typename Predicate>
absl::StatusOr<std::vector<int>> Paths(const Trees& trees, bool for_results, Predicate is_end,
                                       const GroupInfo& group) {
  std::vector<int> inward(trees.nodes, kNoNode);
  for (int end = 0; end < trees.nodes; ++end) {
    if (!is_end(end)) continue;
    for (int node = end; node != trees.centre && inward[node] == kNoNode; node = inward[node]) {
      inward[node] = trees.Inward(node, for_results);
      if (group.CanLink(node, inward[node])) continue;
      return InvalidArgument("the strategy needs a link between ", group.Name(node), " and ",
                             group.Name(inward[node]), ", and neither listens; use auto");
    }
  }
  return inward;
}

absl::StatusOr<PartRoute> RouteOf(const Part& part, const Trees& trees, const GroupInfo& group,
                                  int self) {
  const auto has = [&](int node) {
    return part.source == kNoNode ? group.Contributes(node) : node == part.source;
  };
  const auto wants = [&](int node) {
    return part.sink == kNoNode ? node != part.source : node == part.sink;
  };
  RF_ASSIGN_OR_RETURN(const std::vector<int> up, Paths(trees, false, has, group));
  RF_ASSIGN_OR_RETURN(const std::vector<int> down, Paths(trees, true, wants, group));
  PartRoute route{.parent = up[self], .result_from = down[self], .stores_result = wants(self)};
  for (int node = 0; node < trees.nodes; ++node) {
    if (node == self ? has(self) : up[node] == self) route.inputs.push_back(node);
    if (down[node] == self) route.result_to.push_back(node);
  }
  return route;
}

// Returns where each partition's part of the vector ends. Parts are in proportion to the servers'
// bandwidths, with the mean for an unknown one. A small vector goes whole to the fastest server.
std::vector<int64_t> ServerEnds(const FlatLayout& layout, const GroupInfo& group) {
  const auto& declared = group.proto().server_bandwidths();
  std::vector<double> shares(declared.begin(), declared.end());
  const auto known = std::ranges::count_if(shares, [](double share) { return share > 0; });
  const double sum = std::accumulate(shares.begin(), shares.end(), 0.0);
  std::ranges::replace(shares, 0.0, known == 0 ? 1 : sum / static_cast<double>(known));
  if (layout.bytes() <= kSmallBytes) {
    const auto fastest = std::ranges::max_element(shares) - shares.begin();
    std::ranges::fill(shares, 0);
    shares[fastest] = 1;
  }
  std::partial_sum(shares.begin(), shares.end(), shares.begin());
  std::vector<int64_t> ends(shares.size());
  for (size_t i = 0; i < ends.size(); ++i) {
    ends[i] = static_cast<int64_t>(shares[i] / shares.back() * layout.elements());
  }
  return ends;
}

void AddServerParts(const Terms& signature, const FlatLayout& layout, const GroupInfo& group,
                    Plan& plan) {
  const std::vector<Part> ranges = Ranges(signature, layout, group);
  const std::vector<int64_t> ends = ServerEnds(layout, group);
  for (int partition = 0; partition < std::ssize(ends); ++partition) {
    ServerPart server_part{partition};
    for (const Part& range : ranges) {
      const int64_t begin = std::max(range.begin, partition == 0 ? 0 : ends[partition - 1]);
      for (const Chunk& chunk : layout.SplitIntoChunks(begin, std::min(range.end, ends[partition]),
                                                       group.chunk_bytes())) {
        server_part.chunks.push_back(chunk);
        v1::Work::Chunk& described = *server_part.work.add_chunks();
        described.set_dtype(static_cast<v1::DType>(chunk.dtype));
        described.set_elements(chunk.elements);
        if (range.source != kNoNode) described.set_source(range.source);
        if (range.sink != kNoNode) described.set_sink(range.sink);
      }
    }
    if (server_part.chunks.empty()) continue;
    server_part.work.set_nodes(group.size());
    server_part.work.set_op(signature.op());
    server_part.work.set_divisor(plan.divisor);
    server_part.work.mutable_weights()->Assign(plan.weights.begin(), plan.weights.end());
    server_part.work.set_compression(signature.compression());
    plan.server_parts.push_back(std::move(server_part));
  }
}

void SetMean(const GroupInfo& group, Plan& plan) {
  plan.divisor = static_cast<double>(group.peers().size());
  if (!group.proto().weighted()) return;
  for (const v1::GroupNode& node : group.proto().nodes()) plan.weights.push_back(node.weight());
  // Scale the greatest weight to 1, so that nothing overflows and equal weights are exact.
  const double greatest = std::ranges::max(plan.weights);
  for (double& weight : plan.weights) {
    if (weight > 0) weight = std::max(weight / greatest, std::numeric_limits<double>::min());
  }
  plan.divisor = std::accumulate(plan.weights.begin(), plan.weights.end(), 0.0);
}

}  // namespace

absl::StatusOr<Plan> MakePlan(const Terms& signature, const FlatLayout& layout,
                              const GroupInfo& group, int self) {
  Plan plan;
  if (signature.op() == Terms::OP_MEAN) SetMean(group, plan);
  if (signature.has_root() && group.NodeOf(signature.root()) == kNoNode) {
    return InvalidArgument("the group has no peer ", signature.root());
  }
  const Terms::Strategy strategy = ChooseStrategy(signature, layout, group);
  if (strategy == Terms::STRATEGY_SERVER) {
    AddServerParts(signature, layout, group, plan);
    return plan;
  }
  if (group.hub() == kNoNode) {
    return InvalidArgument("no node listens, so the strategy must be server or auto");
  }
  RF_ASSIGN_OR_RETURN(const std::vector<Part> parts,
                      PlaceParts(strategy, signature, layout, group));
  for (int index = 0; index < std::ssize(parts); ++index) {
    const Part& part = parts[index];
    if (part.begin == part.end) continue;
    const Trees trees{strategy, signature.fanout(), group.size(), part.centre};
    RF_ASSIGN_OR_RETURN(PartRoute route, RouteOf(part, trees, group, self));
    if (route.inputs.empty() && route.result_from == kNoNode) continue;
    route.part = index;
    route.chunks = layout.SplitIntoChunks(part.begin, part.end, group.chunk_bytes());
    plan.routes.push_back(std::move(route));
  }
  return plan;
}

}  // namespace rowfleet::collective
