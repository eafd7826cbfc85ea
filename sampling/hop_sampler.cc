#include "sampling/hop_sampler.h"

#include <algorithm>
#include <queue>

#include "absl/container/flat_hash_set.h"
#include "base/float_mode.h"
#include "base/status.h"
#include "kernels/random.h"

namespace rowfleet {
namespace {

// Enough loads in flight to hide the latency of memory.
constexpr size_t kLookAhead = 32;

class NodeDice {
 public:
  explicit NodeDice(uint64_t key) : key_(key) {}

  int64_t Below(int64_t limit) { return RandomBelow(RandomBits(key_, throws_++), limit); }
  double Unit() { return ToUnitInterval(RandomBits(key_, throws_++)); }

 private:
  uint64_t key_;
  uint64_t throws_ = 0;
};

// Floyd's algorithm, which draws `count` distinct positions in as many steps.
void DrawDistinct(IdRun from, int64_t count, NodeDice dice, std::vector<int64_t>& chosen) {
  constexpr int64_t kLongestScan = 64;
  const auto draw = [&](auto is_taken) {
    for (int64_t last = from.count - count; last < from.count; ++last) {
      const int64_t position = from.first + dice.Below(last + 1);
      chosen.push_back(is_taken(position) ? from.first + last : position);
    }
  };
  if (count <= kLongestScan)
    return draw([&](int64_t position) { return std::ranges::count(chosen, position) > 0; });
  absl::flat_hash_set<int64_t> taken;
  draw([&](int64_t position) {
    if (!chosen.empty()) taken.insert(chosen.back());
    return taken.contains(position);
  });
}

// The weights of one node's edges.
struct NodeWeights {
  double Before(int64_t position) const { return position == first ? 0 : sums[position - 1]; }
  double Of(IdRun run) const { return Before(run.first + run.count) - Before(run.first); }

  // The edge of `run` that covers the point `distance` from the run's start.
  int64_t Find(IdRun run, double distance) const {
    const double* const last = sums + run.first + run.count - 1;
    return std::upper_bound(sums + run.first, last, Before(run.first) + distance) - sums;
  }

  const double* sums;
  int64_t first;
};

// Draws one edge after another, each from the runs that lie between those already drawn.
void DrawFromGaps(NodeWeights weights, IdRun from, int64_t count, NodeDice dice,
                  std::vector<int64_t>& chosen) {
  std::vector<IdRun> gaps = {from};
  while (std::ssize(chosen) < count) {
    double total = 0;
    for (const IdRun gap : gaps) total += weights.Of(gap);
    double distance = dice.Unit() * total;
    size_t index = 0;
    while (index + 1 < gaps.size() && distance >= weights.Of(gaps[index]))
      distance -= weights.Of(gaps[index++]);
    const IdRun gap = gaps[index];
    const int64_t position = chosen.emplace_back(weights.Find(gap, distance));
    gaps[index].count = position - gap.first;
    gaps.push_back({position + 1, gap.first + gap.count - position - 1});
    std::erase_if(gaps, [](IdRun one) { return one.count == 0; });
  }
}

// The same distribution in one pass, by Efraimidis and Spirakis's method: each edge waits for an
// exponential time at the rate of its weight, and the first to arrive are drawn.
void DrawFirstArrivals(NodeWeights weights, IdRun from, int64_t count, NodeDice dice,
                       std::vector<int64_t>& chosen) {
  std::priority_queue<std::pair<double, int64_t>> first;
  for (int64_t position = from.first; from.Contains(position); ++position) {
    first.emplace(-LogOfNormal(1 - dice.Unit()) / weights.Of({position, 1}), position);
    if (std::ssize(first) > count) first.pop();
  }
  for (; !first.empty(); first.pop()) chosen.push_back(first.top().second);
}

}  // namespace

absl::Status CheckFanout(int64_t fanout) {
  if (fanout >= kAllEdges && fanout <= kMaxFanout) return absl::OkStatus();
  return InvalidArgument("a fanout is from 0 to ", kMaxFanout,
                         ", or -1 for all neighbours, and not ", fanout);
}

absl::StatusOr<HopSampler> HopSampler::Begin(const Adjacency& adjacency, const Hop& hop) {
  RF_RETURN_IF_ERROR(CheckFanout(hop.fanout));
  const IdRun own = adjacency.nodes;
  const auto stranger =
      std::ranges::find_if(hop.nodes, [&](int64_t id) { return !own.Contains(id); });
  if (stranger != hop.nodes.end()) {
    return OutOfRange("node ", *stranger, " is outside [", own.first, ", ", own.first + own.count,
                      "), the nodes of this partition");
  }
  HopSampler sampler(adjacency, hop);
  sampler.hop_.latest &= adjacency.times != nullptr;
  sampler.hop_.replace &= hop.fanout != kAllEdges;
  sampler.candidates_.resize(hop.nodes.size());
  sampler.counts_.resize(hop.nodes.size());
  for (size_t i = 0; i < hop.nodes.size(); ++i) {
    if (i + kLookAhead < hop.nodes.size())
      adjacency.offsets.Prefetch(hop.nodes[i + kLookAhead] - own.first);
    int64_t begin = adjacency.offsets[hop.nodes[i] - own.first];
    int64_t end = adjacency.offsets[hop.nodes[i] - own.first + 1];
    if (const int64_t* times = adjacency.times)
      end = std::upper_bound(times + begin, times + end, hop.times[i]) - times;
    const int64_t most = hop.fanout == kAllEdges ? end - begin : hop.fanout;
    if (sampler.hop_.latest) begin = std::max(begin, end - most);
    sampler.candidates_[i] = {begin, end - begin};
    sampler.counts_[i] = sampler.hop_.replace && begin < end ? most : std::min(most, end - begin);
    sampler.remaining_ += sampler.counts_[i];
  }
  return sampler;
}

void HopSampler::BeginNode(size_t node) {
  const IdRun from = candidates_[node];
  const int64_t count = counts_[node];
  if (count == 0) return;
  if (count == from.count && !hop_.replace) {
    run_ = from;
    return;
  }
  const uint64_t key = RandomBits(hop_.seed, hop_.nodes[node]);
  NodeDice dice(hop_.subgraphs.empty() ? key : RandomBits(~key, hop_.subgraphs[node]));
  const NodeWeights weights{adjacency_.cumulative_weights, from.first};
  if (hop_.replace) {
    for (int64_t i = 0; i < count; ++i) {
      chosen_.push_back(weights.sums == nullptr
                            ? from.first + dice.Below(from.count)
                            : weights.Find(from, dice.Unit() * weights.Of(from)));
    }
  } else if (weights.sums == nullptr) {
    DrawDistinct(from, count, dice, chosen_);
  } else {
    // The first takes a quick step for each pair of draws, and the second a slow one for each edge.
    constexpr int64_t kStepRatio = 16;
    (count * count / kStepRatio < from.count ? DrawFromGaps : DrawFirstArrivals)(
        weights, from, count, dice, chosen_);
  }
}

void HopSampler::Draw(std::span<SampledEdge> out) {
  const DefaultFloatMode float_mode;
  // First the positions, which wait in `id`, so that the edges can be loaded ahead of their use.
  for (SampledEdge& edge : out) {
    while (run_.count == 0 && chosen_.empty()) BeginNode(next_node_++);
    if (run_.count > 0) {
      edge.id = run_.first++;
      --run_.count;
    } else {
      edge.id = chosen_.back();
      chosen_.pop_back();
    }
  }
  for (size_t i = 0; i < out.size(); ++i) {
    if (i + kLookAhead < out.size()) adjacency_.neighbors.Prefetch(out[i + kLookAhead].id);
    const int64_t position = out[i].id;
    out[i] = {adjacency_.neighbors[position],
              adjacency_.edge_ids.first + adjacency_.local_ids[position]};
  }
  remaining_ -= std::ssize(out);
}

}  // namespace rowfleet
