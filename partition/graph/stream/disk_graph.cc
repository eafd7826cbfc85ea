#include "partition/graph/stream/disk_graph.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <queue>

namespace rowfleet {
namespace {

uint32_t AddWeights(uint32_t one, uint32_t other) {
  return std::min<uint64_t>(uint64_t{one} + other, UINT32_MAX);
}

}  // namespace

absl::StatusOr<DiskGraph::Builder> DiskGraph::Builder::Create(uint32_t nodes, int64_t held_arcs,
                                                              Scratch& scratch) {
  RF_ASSIGN_OR_RETURN(RecordFile<Arc> runs, RecordFile<Arc>::Create(scratch));
  Builder builder(nodes, held_arcs, std::move(runs));
  builder.held_.reserve(held_arcs);
  return builder;
}

// A radix sort by the first node, after which each node has few arcs to compare.
void DiskGraph::Builder::SortHeld() {
  constexpr int kDigitBits = 12;
  std::vector<size_t> next((1 << kDigitBits) + 1);
  spare_.resize(held_.size());
  for (int shift = 0; uint64_t{nodes_} >> shift != 0; shift += kDigitBits) {
    const auto digit = [&](const Arc& arc) { return arc.from >> shift & ((1 << kDigitBits) - 1); };
    std::ranges::fill(next, 0);
    for (const Arc& arc : held_) ++next[digit(arc) + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    for (const Arc& arc : held_) spare_[next[digit(arc)]++] = arc;
    held_.swap(spare_);
  }
  for (auto first = held_.begin(), end = first; first != held_.end(); first = end) {
    end = std::find_if(first, held_.end(), [&](const Arc& arc) { return arc.from != first->from; });
    if (end - first == 1) continue;
    std::sort(first, end, [](const Arc& one, const Arc& other) { return one.key() < other.key(); });
  }
}

void DiskGraph::Builder::WriteRun() {
  SortHeld();
  for (size_t i = 0; i < held_.size();) {
    Arc arc = held_[i];
    while (++i < held_.size() && held_[i].key() == arc.key())
      arc.to.weight = AddWeights(arc.to.weight, held_[i].to.weight);
    runs_.Append(arc);
  }
  held_.clear();
  run_starts_.push_back(runs_.size());
}

absl::StatusOr<DiskGraph> DiskGraph::Builder::Finish(Scratch& scratch,
                                                     const OnProgress& on_progress) && {
  WriteRun();
  held_ = std::vector<Arc>();
  spare_ = std::vector<Arc>();
  RF_RETURN_IF_ERROR(runs_.Flush());
  RF_ASSIGN_OR_RETURN(RecordFile<Neighbour> lists, RecordFile<Neighbour>::Create(scratch));
  DiskGraph graph(nodes_, std::move(lists));

  struct Run {
    int64_t next;  // In the file.
    int64_t end;
    std::vector<Arc> block = {};
    size_t at = 0;
  };
  std::vector<Run> runs;
  for (size_t i = 1; i < run_starts_.size(); ++i)
    runs.push_back({run_starts_[i - 1], run_starts_[i]});
  const int64_t block_arcs = std::clamp<int64_t>(held_arcs_ / std::ssize(runs), 16, 1 << 14);
  using Head = std::pair<uint64_t, Run*>;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  int64_t read = 0;
  const auto enqueue = [&](Run& run) {
    if (run.at == run.block.size()) {
      run.block.resize(std::min(block_arcs, run.end - run.next));
      if (run.block.empty()) return absl::OkStatus();
      RF_RETURN_IF_ERROR(runs_.Read(run.next, run.block));
      run.next += std::ssize(run.block);
      run.at = 0;
      on_progress(1.0 * (read += std::ssize(run.block)) / runs_.size());
    }
    heads.emplace(run.block[run.at].key(), &run);
    return absl::OkStatus();
  };
  for (Run& run : runs) RF_RETURN_IF_ERROR(enqueue(run));
  while (!heads.empty()) {
    const uint64_t key = heads.top().first;
    Neighbour sum{static_cast<uint32_t>(key), 0};
    while (!heads.empty() && heads.top().first == key) {
      Run& run = *heads.top().second;
      heads.pop();
      sum.weight = AddWeights(sum.weight, run.block[run.at++].to.weight);
      RF_RETURN_IF_ERROR(enqueue(run));
    }
    ++graph.degrees_[key >> 32];
    graph.lists_.Append(sum);
  }
  RF_RETURN_IF_ERROR(graph.lists_.Flush());
  return graph;
}

std::span<const LabelTally::Entry> LabelTally::Count(std::span<const Neighbour> neighbours,
                                                     const uint32_t* labels) {
  entries_.clear();
  slots_.assign(std::bit_ceil(4 * neighbours.size()), 0);
  const size_t mask = slots_.size() - 1;
  for (const auto [node, weight] : neighbours) {
    const uint32_t label = labels[node];
    size_t slot = (label * 0x9e3779b97f4a7c15U >> 32) & mask;
    while (slots_[slot] != 0 && entries_[slots_[slot] - 1].label != label) slot = (slot + 1) & mask;
    if (slots_[slot] == 0) {
      entries_.push_back({label, 0});
      slots_[slot] = entries_.size();
    }
    entries_[slots_[slot] - 1].weight += weight;
  }
  return entries_;
}

}  // namespace rowfleet
