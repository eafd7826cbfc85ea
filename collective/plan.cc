#include "collective/plan.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "collective/terms.h"
#include "rowfleet/balance.h"

namespace rowfleet::collective {
namespace {

using v1::Terms;

// Below this, a round's time is that of its messages and not of its bytes.
constexpr size_t kSmallBytes = 64 << 10;

struct Stretch {
  int64_t begin;
  int64_t end;
  int source = kNoNode;  // The one node that has it, if it is not a reduction.
  int sink = kNoNode;    // The one node that wants it. Otherwise all but the source do.
  int centre = kNoNode;
};

Terms::Strategy Choose(const Terms& terms, const Flat& flat, const Lineup& lineup) {
  constexpr int kMostFullyLinked = 32;
  if (terms.strategy() != Terms::STRATEGY_AUTO) return terms.strategy();
  if (lineup.hub() == kNoNode) return Terms::STRATEGY_SERVER;
  if (flat.bytes() <= kSmallBytes) return Terms::STRATEGY_CENTRALIZED;
  const bool alike = std::ranges::all_of(lineup.proto().nodes(), [&](const v1::GroupNode& node) {
    return !node.address().empty() && node.bandwidth() == lineup.node(0).bandwidth();
  });
  // Weights are applied at a stretch's centre, so they need a star.
  return alike && lineup.size() > kMostFullyLinked && !lineup.proto().weighted()
             ? Terms::STRATEGY_RING
             : Terms::STRATEGY_BALANCED;
}

// The vector, by who has and who wants it.
std::vector<Stretch> Ranges(const Terms& terms, const Flat& flat, const Lineup& lineup) {
  std::vector<Stretch> ranges;
  const auto add = [&](int64_t begin, int64_t end, int node) {
    ranges.push_back({begin, end});
    (Reduces(terms) ? ranges.back().sink : ranges.back().source) = node;
  };
  if (!HasBlocks(terms)) {
    add(0, flat.elements(), terms.has_root() ? lineup.NodeOf(terms.root()) : kNoNode);
    return ranges;
  }
  const int64_t block = flat.elements() / std::ssize(lineup.peers());
  for (int node = 0; node < lineup.size(); ++node) {
    const int64_t begin = node == 0 ? 0 : ranges.back().end;
    add(begin, begin + block * lineup.node(node).peers_size(), node);
  }
  return ranges;
}

int OwnerOf(const Stretch& range) { return std::max(range.source, range.sink); }

// Into one stretch around each node.
std::vector<Stretch> Spread(Stretch whole, std::span<const int64_t> sizes) {
  std::vector<Stretch> stretches;
  for (int node = 0; node < std::ssize(sizes); ++node) {
    stretches.push_back({whole.begin, whole.begin + sizes[node], whole.source, whole.sink, node});
    whole.begin += sizes[node];
  }
  return stretches;
}

absl::StatusOr<std::vector<int64_t>> BalancedSizes(const Flat& flat, const Lineup& lineup) {
  constexpr int64_t kLeastPart = 256;
  std::vector<Bandwidth> bandwidths(lineup.size());
  for (int node = 0; node < lineup.size(); ++node) {
    if (lineup.node(node).bandwidth() > 0) bandwidths[node] = lineup.node(node).bandwidth();
    if (!lineup.Listens(node) && lineup.size() > 1) bandwidths[node] = 0;
  }
  RF_ASSIGN_OR_RETURN(Balance balance, BalanceParts(flat.elements(), bandwidths, kLeastPart));
  return std::move(balance.parts);
}

absl::StatusOr<std::vector<Stretch>> Place(Terms::Strategy strategy, const Terms& terms,
                                           const Flat& flat, const Lineup& lineup) {
  std::vector<Stretch> stretches = Ranges(terms, flat, lineup);
  if (strategy == Terms::STRATEGY_BALANCED && !HasBlocks(terms)) {
    RF_ASSIGN_OR_RETURN(const std::vector<int64_t> sizes, BalancedSizes(flat, lineup));
    return Spread(stretches[0], sizes);
  }
  if (strategy == Terms::STRATEGY_RING && OwnerOf(stretches[0]) == kNoNode) {
    std::vector<int64_t> sizes(lineup.size(), flat.elements() / lineup.size());
    for (int64_t node = 0; node < flat.elements() % lineup.size(); ++node) ++sizes[node];
    return Spread(stretches[0], sizes);
  }
  for (Stretch& stretch : stretches) {
    const bool around_owner = !HasBlocks(terms) || strategy == Terms::STRATEGY_RING ||
                              strategy == Terms::STRATEGY_BALANCED;
    stretch.centre = around_owner ? OwnerOf(stretch) : kNoNode;
    if (strategy == Terms::STRATEGY_TREE || strategy == Terms::STRATEGY_RING) {
      stretch.centre = std::max(stretch.centre, 0);
    } else if (stretch.centre == kNoNode || !lineup.Listens(stretch.centre)) {
      stretch.centre = lineup.hub();
    }
  }
  return stretches;
}

// The two trees around one centre.
struct Trees {
  // The next node on the way to the centre, for contributions or, backwards, for results.
  int Inward(int node, bool for_results) const {
    if (strategy == Terms::STRATEGY_RING) return (node + (for_results ? nodes - 1 : 1)) % nodes;
    if (strategy != Terms::STRATEGY_TREE) return centre;
    // The centre comes first, and the others in their order.
    const int above = ((node < centre ? node + 1 : node) - 1) / fanout;
    if (above == 0) return centre;
    return above <= centre ? above - 1 : above;
  }

  Terms::Strategy strategy;
  int fanout;
  int nodes;
  int centre;
};

// For each node that lies between one of the `ends` and the centre, its neighbour on the way in.
// kNoNode for the others.
template <typename Predicate>
absl::StatusOr<std::vector<int>> Paths(const Trees& trees, bool for_results, Predicate is_end,
                                       const Lineup& lineup) {
  std::vector<int> inward(trees.nodes, kNoNode);
  for (int end = 0; end < trees.nodes; ++end) {
    if (!is_end(end)) continue;
    for (int node = end; node != trees.centre && inward[node] == kNoNode; node = inward[node]) {
      inward[node] = trees.Inward(node, for_results);
      if (lineup.CanLink(node, inward[node])) continue;
      return InvalidArgument("the strategy needs a link between ", lineup.Name(node), " and ",
                             lineup.Name(inward[node]), ", and neither listens; use auto");
    }
  }
  return inward;
}

absl::StatusOr<Duty> DutyIn(const Stretch& stretch, const Trees& trees, const Lineup& lineup,
                            int self) {
  const auto has = [&](int node) {
    return stretch.source == kNoNode ? lineup.Contributes(node) : node == stretch.source;
  };
  const auto wants = [&](int node) {
    return stretch.sink == kNoNode ? node != stretch.source : node == stretch.sink;
  };
  RF_ASSIGN_OR_RETURN(const std::vector<int> up, Paths(trees, false, has, lineup));
  RF_ASSIGN_OR_RETURN(const std::vector<int> down, Paths(trees, true, wants, lineup));
  Duty duty{.parent = up[self], .result_from = down[self], .keeps = wants(self)};
  for (int node = 0; node < trees.nodes; ++node) {
    if (node == self ? has(self) : up[node] == self) duty.inputs.push_back(node);
    if (down[node] == self) duty.result_to.push_back(node);
  }
  return duty;
}

// Where each partition's part of the vector ends: in proportion to its server's bandwidth.
std::vector<int64_t> ServerEnds(const Flat& flat, const Lineup& lineup) {
  const auto& declared = lineup.proto().server_bandwidths();
  std::vector<double> shares(declared.begin(), declared.end());
  const auto known = std::ranges::count_if(shares, [](double share) { return share > 0; });
  const double sum = std::accumulate(shares.begin(), shares.end(), 0.0);
  std::ranges::replace(shares, 0.0, known == 0 ? 1 : sum / static_cast<double>(known));
  if (flat.bytes() <= kSmallBytes) {
    const auto fastest = std::ranges::max_element(shares) - shares.begin();
    std::ranges::fill(shares, 0);
    shares[fastest] = 1;
  }
  std::partial_sum(shares.begin(), shares.end(), shares.begin());
  std::vector<int64_t> ends(shares.size());
  for (size_t i = 0; i < ends.size(); ++i) {
    ends[i] = static_cast<int64_t>(shares[i] / shares.back() * flat.elements());
  }
  return ends;
}

void AddErrands(const Terms& terms, const Flat& flat, const Lineup& lineup, Plan& plan) {
  const std::vector<Stretch> ranges = Ranges(terms, flat, lineup);
  const std::vector<int64_t> ends = ServerEnds(flat, lineup);
  for (int partition = 0; partition < std::ssize(ends); ++partition) {
    Errand errand{partition};
    for (const Stretch& range : ranges) {
      const int64_t begin = std::max(range.begin, partition == 0 ? 0 : ends[partition - 1]);
      for (const Chunk& chunk :
           flat.Cut(begin, std::min(range.end, ends[partition]), lineup.chunk_bytes())) {
        errand.chunks.push_back(chunk);
        v1::Work::Chunk& told = *errand.work.add_chunks();
        told.set_dtype(static_cast<v1::DType>(chunk.dtype));
        told.set_elements(chunk.elements);
        if (range.source != kNoNode) told.set_source(range.source);
        if (range.sink != kNoNode) told.set_sink(range.sink);
      }
    }
    if (errand.chunks.empty()) continue;
    errand.work.set_nodes(lineup.size());
    errand.work.set_op(terms.op());
    errand.work.set_divisor(plan.divisor);
    errand.work.mutable_weights()->Assign(plan.weights.begin(), plan.weights.end());
    errand.work.set_compression(terms.compression());
    plan.errands.push_back(std::move(errand));
  }
}

void SetMean(const Lineup& lineup, Plan& plan) {
  plan.divisor = static_cast<double>(lineup.peers().size());
  if (!lineup.proto().weighted()) return;
  for (const v1::GroupNode& node : lineup.proto().nodes()) plan.weights.push_back(node.weight());
  // So that nothing overflows, and equal weights are exact.
  const double greatest = std::ranges::max(plan.weights);
  for (double& weight : plan.weights) {
    if (weight > 0) weight = std::max(weight / greatest, std::numeric_limits<double>::min());
  }
  plan.divisor = std::accumulate(plan.weights.begin(), plan.weights.end(), 0.0);
}

}  // namespace

absl::StatusOr<Plan> MakePlan(const Terms& terms, const Flat& flat, const Lineup& lineup,
                              int self) {
  Plan plan;
  if (terms.op() == Terms::OP_MEAN) SetMean(lineup, plan);
  if (terms.has_root() && lineup.NodeOf(terms.root()) == kNoNode) {
    return InvalidArgument("the group has no peer ", terms.root());
  }
  const Terms::Strategy strategy = Choose(terms, flat, lineup);
  if (strategy == Terms::STRATEGY_SERVER) {
    AddErrands(terms, flat, lineup, plan);
    return plan;
  }
  if (lineup.hub() == kNoNode) {
    return InvalidArgument("no node listens, so the strategy must be server or auto");
  }
  RF_ASSIGN_OR_RETURN(const std::vector<Stretch> stretches, Place(strategy, terms, flat, lineup));
  for (int index = 0; index < std::ssize(stretches); ++index) {
    const Stretch& stretch = stretches[index];
    if (stretch.begin == stretch.end) continue;
    const Trees trees{strategy, terms.fanout(), lineup.size(), stretch.centre};
    RF_ASSIGN_OR_RETURN(Duty duty, DutyIn(stretch, trees, lineup, self));
    if (duty.inputs.empty() && duty.result_from == kNoNode) continue;
    duty.stretch = index;
    duty.chunks = flat.Cut(stretch.begin, stretch.end, lineup.chunk_bytes());
    plan.duties.push_back(std::move(duty));
  }
  return plan;
}

}  // namespace rowfleet::collective
