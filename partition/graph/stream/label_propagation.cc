#include "partition/graph/stream/label_propagation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "kernels/random.h"

namespace rowfleet {
namespace {

// What each label holds of each constraint.
template <typename Sum>
class Loads {
 public:
  Loads(std::vector<Sum> sums, size_t constraints) : sums_(std::move(sums)), width_(constraints) {}

  std::span<const Sum> Of(uint32_t label) const { return {&sums_[label * width_], width_}; }

  bool HasRoom(uint32_t label, std::span<const float> weights,
               std::span<const double> limits) const {
    for (size_t i = 0; i < width_; ++i) {
      if (weights[i] > 0 && sums_[label * width_ + i] + weights[i] > limits[i]) return false;
    }
    return true;
  }

  void Add(uint32_t label, std::span<const float> weights, float sign = 1) {
    for (size_t i = 0; i < width_; ++i) sums_[label * width_ + i] += sign * weights[i];
  }

  void Move(std::span<const float> weights, uint32_t& label, uint32_t to) {
    Add(label, weights, -1);
    Add(label = to, weights);
  }

 private:
  std::vector<Sum> sums_;
  size_t width_;
};

Clustering NumberClusters(Labels labels, const NodeWeights& weights) {
  Clustering result{std::move(labels), {weights.names, {}, weights.totals}};
  Labels numbers(result.clusters.size(), UINT32_MAX);
  std::vector<float>& sums = result.weights.values;
  const size_t width = weights.constraints();
  for (size_t node = 0; node < numbers.size(); ++node) {
    uint32_t& number = numbers[result.clusters[node]];
    if (number == UINT32_MAX) {
      number = sums.size() / width;
      sums.resize(sums.size() + width);
    }
    result.clusters[node] = number;
    for (size_t i = 0; i < width; ++i) sums[number * width + i] += weights.At(node)[i];
  }
  return result;
}

class Clusterer {
 public:
  Clusterer(const DiskGraph& graph, const NodeWeights& weights, double most, const Labels* parts)
      : graph_(graph),
        weights_(weights),
        parts_(parts),
        labels_(graph.nodes()),
        loads_(weights.values, weights.constraints()) {
    std::iota(labels_.begin(), labels_.end(), 0);
    for (const double total : weights.totals) limits_.push_back(std::max(most * total, 2.0));
  }

  // Returns how many nodes have moved.
  absl::StatusOr<int64_t> Propagate(uint64_t salt, const OnProgress& on_progress) {
    int64_t moved = 0;
    const auto visit = [&](uint32_t node, std::span<const Neighbour> neighbours) {
      const uint32_t best = Choose(node, tally_.Count(neighbours, labels_.data()), salt);
      if (best == labels_[node]) return;
      loads_.Move(weights_.At(node), labels_[node], best);
      ++moved;
    };
    RF_RETURN_IF_ERROR(graph_.ForEachNode(labels_.data(), visit, on_progress));
    return moved;
  }

  // A node stays alone if it has no edges, or if its neighbours' clusters are full, as around a
  // hub. Those that would have joined the same cluster join each other.
  absl::Status GroupLoners() {
    absl::flat_hash_map<uint64_t, uint32_t> open;
    return graph_.ForEachNode(nullptr, [&](uint32_t node, std::span<const Neighbour> neighbours) {
      if (!std::ranges::equal(loads_.Of(labels_[node]), weights_.At(node))) return;
      const auto tally = tally_.Count(neighbours, labels_.data());
      const auto favourite = std::ranges::max_element(tally, {}, &LabelTally::Entry::weight);
      const uint64_t part = parts_ == nullptr ? 0 : (*parts_)[node];
      const uint64_t key = part << 32 | (tally.empty() ? UINT32_MAX : favourite->label);
      const auto [group, is_new] = open.try_emplace(key, labels_[node]);
      if (!is_new && loads_.HasRoom(group->second, weights_.At(node), limits_)) {
        loads_.Move(weights_.At(node), labels_[node], group->second);
      } else {
        group->second = labels_[node];
      }
    });
  }

  Labels TakeLabels() { return std::move(labels_); }

 private:
  // Ties are broken by a hash of the label, on which neighbours agree.
  uint32_t Choose(uint32_t node, std::span<const LabelTally::Entry> tally, uint64_t salt) {
    uint32_t best = labels_[node];
    for (std::pair<int64_t, uint64_t> refused = {INT64_MAX, 0};;) {
      std::pair<int64_t, uint64_t> top = {0, 0};
      for (const auto& [label, weight] : tally) {
        if (weight < top.first) continue;
        const std::pair rank(weight, RandomBits(salt, label));
        if (rank > top && rank < refused) std::tie(top, best) = std::pair(rank, label);
      }
      if (top.first == 0 || best == labels_[node]) return labels_[node];
      // A label is the number of a node, and has only nodes of that one's part.
      const bool may_join = parts_ == nullptr || (*parts_)[best] == (*parts_)[node];
      if (may_join && loads_.HasRoom(best, weights_.At(node), limits_)) return best;
      if (++refusals_ % 16 == 0 && tally.size() > 256) return labels_[node];
      refused = top;
    }
  }

  const DiskGraph& graph_;
  const NodeWeights& weights_;
  const Labels* const parts_;
  Labels labels_;
  Loads<float> loads_;
  std::vector<double> limits_;
  LabelTally tally_;
  uint64_t refusals_ = 0;  // A hub gives up after a few, as each costs a pass over its neighbours.
};

class Refiner {
 public:
  Refiner(const DiskGraph& graph, const NodeWeights& weights, std::span<const double> shares,
          Labels& parts)
      : graph_(graph),
        weights_(weights),
        parts_(parts),
        loads_(std::vector<double>(shares.size() * weights.constraints()), weights.constraints()) {
    constexpr double kMostImbalance = 1.03;  // As METIS's.
    for (const double share : shares) {
      std::vector<double>& limits = limits_.emplace_back();
      for (const double total : weights.totals)
        limits.push_back(std::max(kMostImbalance * share * total, std::ceil(share * total)));
    }
    for (uint32_t node = 0; node < graph.nodes(); ++node) loads_.Add(parts[node], weights.At(node));
  }

  struct Result {
    int64_t cut = 0;
    int64_t gain = 0;
  };

  // To leave a part that is too full, a node may lose this fraction of its edges' weight.
  absl::StatusOr<Result> Pass(double bearable_loss, const OnProgress& on_progress) {
    Result result;
    const auto visit = [&](uint32_t node, std::span<const Neighbour> neighbours) {
      const uint32_t own = parts_[node];
      const auto tally = tally_.Count(neighbours, parts_.data());
      int64_t inside = 0;
      int64_t all = 0;
      LabelTally::Entry best{own, -1};
      for (const LabelTally::Entry& entry : tally) {
        all += entry.weight;
        if (entry.label == own) inside = entry.weight;
        if (entry.label != own && entry.weight > best.weight && Fits(node, entry.label))
          best = entry;
      }
      const bool must_leave = Burdens(node);
      for (size_t tries = 0; must_leave && best.weight < 0 && tries < limits_.size(); ++tries) {
        spare_ = (spare_ + (Fits(node, spare_) ? 0 : 1)) % limits_.size();
        if (Fits(node, spare_)) best = {spare_, 0};
      }
      // A move that gains nothing may open the way for one that does.
      const double least = must_leave ? inside - bearable_loss * all : inside;
      if (best.weight >= 0 && best.weight >= least) {
        loads_.Move(weights_.At(node), parts_[node], best.label);
        result.gain += best.weight - std::exchange(inside, best.weight);
      }
      result.cut += all - inside;
    };
    RF_RETURN_IF_ERROR(graph_.ForEachNode(parts_.data(), visit, on_progress));
    return result;
  }

  bool IsBalanced() const {
    for (uint32_t part = 0; part < limits_.size(); ++part) {
      if (!std::ranges::equal(loads_.Of(part), limits_[part], std::less_equal())) return false;
    }
    return true;
  }

 private:
  bool Fits(uint32_t node, uint32_t part) const {
    return loads_.HasRoom(part, weights_.At(node), limits_[part]);
  }

  // Whether the node adds to a constraint of which its part has too much.
  bool Burdens(uint32_t node) const {
    const uint32_t part = parts_[node];
    for (size_t i = 0; i < weights_.constraints(); ++i) {
      if (weights_.At(node)[i] > 0 && loads_.Of(part)[i] > limits_[part][i]) return true;
    }
    return false;
  }

  const DiskGraph& graph_;
  const NodeWeights& weights_;
  Labels& parts_;
  Loads<double> loads_;
  std::vector<std::vector<double>> limits_;  // By part.
  LabelTally tally_;
  uint32_t spare_ = 0;  // A part that has had room lately.
};

}  // namespace

absl::StatusOr<Clustering> FindClusters(const DiskGraph& graph, const NodeWeights& weights,
                                        double most, const Labels* parts, uint64_t seed,
                                        const OnProgress& on_progress) {
  constexpr int kMostPasses = 5;
  Labels labels;
  {
    Clusterer clusterer(graph, weights, most, parts);
    for (int pass = 0; pass < kMostPasses; ++pass) {
      const auto tell = [&](double done) { on_progress((pass + done) / kMostPasses); };
      RF_ASSIGN_OR_RETURN(const int64_t moved, clusterer.Propagate(RandomBits(seed, pass), tell));
      if (moved <= graph.nodes() / 50) break;
    }
    RF_RETURN_IF_ERROR(clusterer.GroupLoners());
    labels = clusterer.TakeLabels();
  }
  return NumberClusters(std::move(labels), weights);
}

absl::StatusOr<int64_t> RefineParts(const DiskGraph& graph, const NodeWeights& weights,
                                    std::span<const double> shares, Labels& parts,
                                    const OnProgress& on_progress) {
  constexpr int kMostPasses = 8;
  Refiner refiner(graph, weights, shares, parts);
  Refiner::Result result;
  for (int pass = 0; pass < kMostPasses; ++pass) {
    RF_ASSIGN_OR_RETURN(result, refiner.Pass(pass / 5.0, [&](double done) {
      on_progress((pass + done) / kMostPasses);
    }));
    if (refiner.IsBalanced() && std::abs(result.gain) <= result.cut / 500) break;
  }
  return result.cut;
}

}  // namespace rowfleet
