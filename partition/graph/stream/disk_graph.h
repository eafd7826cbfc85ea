// An undirected graph on the disk, which can be read only a node at a time, in order.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/progress.h"
#include "partition/graph/scratch.h"

namespace rowfleet {

struct Neighbour {
  uint32_t node;
  uint32_t weight;
};

class DiskGraph {
 public:
  // Groups *arcs*, the two directions of each edge, by their first node. It sorts as many as it may
  // hold, writes those as a run, and merges the runs at the end. Repeats add up their weights.
  class Builder {
   public:
    static absl::StatusOr<Builder> Create(uint32_t nodes, int64_t held_arcs, Scratch& scratch);

    void Add(uint32_t from, Neighbour to) {
      held_.push_back({from, to});
      if (std::ssize(held_) == held_arcs_) WriteRun();
    }

    absl::StatusOr<DiskGraph> Finish(Scratch& scratch, const OnProgress& on_progress) &&;

   private:
    struct Arc {
      uint64_t key() const { return uint64_t{from} << 32 | to.node; }

      uint32_t from;
      Neighbour to;
    };

    Builder(uint32_t nodes, int64_t held_arcs, RecordFile<Arc> runs)
        : nodes_(nodes), held_arcs_(held_arcs), runs_(std::move(runs)) {}

    void SortHeld();
    void WriteRun();

    uint32_t nodes_;
    int64_t held_arcs_;
    std::vector<Arc> held_;
    std::vector<Arc> spare_;  // As large, for sorting.
    RecordFile<Arc> runs_;
    std::vector<int64_t> run_starts_ = {0};
  };

  uint32_t nodes() const { return degrees_.size(); }
  int64_t arcs() const { return lists_.size(); }

  // Calls `visit` with each node and its neighbours. If that looks the neighbours up in an array,
  // pass it as `labels`, and the entries will be in the cache.
  template <typename Visitor>
  absl::Status ForEachNode(const uint32_t* labels, Visitor visit,
                           const OnProgress& on_progress = nullptr) const {
    constexpr size_t kAhead = 64;
    std::vector<Neighbour> block;
    int64_t block_start = 0;
    size_t at = 0;
    size_t prefetched = 0;
    for (uint32_t node = 0; node < nodes(); ++node) {
      const size_t degree = degrees_[node];
      if (at + degree > block.size()) {
        block_start += static_cast<int64_t>(std::exchange(at, 0));
        block.resize(
            std::min<int64_t>(arcs() - block_start, degree + 2 * RecordFile<Neighbour>::kBlock));
        RF_RETURN_IF_ERROR(lists_.Read(block_start, block));
        prefetched = 0;
        if (on_progress) on_progress(1.0 * block_start / arcs());
      }
      const size_t horizon = labels == nullptr ? 0 : std::min(block.size(), at + degree + kAhead);
      for (; prefetched < horizon; ++prefetched)
        __builtin_prefetch(&labels[block[prefetched].node]);
      visit(node, std::span<const Neighbour>(block).subspan(at, degree));
      at += degree;
    }
    return absl::OkStatus();
  }

 private:
  DiskGraph(uint32_t nodes, RecordFile<Neighbour> lists)
      : degrees_(nodes), lists_(std::move(lists)) {}

  std::vector<uint32_t> degrees_;
  RecordFile<Neighbour> lists_;
};

// Adds up a node's edges by the label at their other end.
class LabelTally {
 public:
  struct Entry {
    uint32_t label;
    int64_t weight;
  };

  // The result lasts until the next call.
  std::span<const Entry> Count(std::span<const Neighbour> neighbours, const uint32_t* labels);

 private:
  std::vector<Entry> entries_;
  std::vector<uint32_t> slots_;  // A hash table of places in `entries_`, counted from 1.
};

}  // namespace rowfleet
