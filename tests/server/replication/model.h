// The state that the simulator replicates: lists that writes append to, so that the order shows.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <vector>

#include "server/replication/protocol/log.h"

namespace rowfleet::replication {

inline constexpr size_t kRanges = 6;

using WriteId = int;
using History = std::vector<WriteId>;

// It goes to two ranges, so a joiner may hold a part of what it changes.
struct Write : Payload {
  explicit Write(WriteId write_id) : id(write_id) {}
  size_t bytes() const override { return 100; }

  static bool Touches(WriteId id, size_t range) {
    return id % (kRanges / 2) == range % (kRanges / 2);
  }

  WriteId id;
};

struct RangeCopy : Payload {
  size_t bytes() const override { return 0; }

  uint64_t range = 0;  // Past the last, there is nothing in it.
  History history;
  std::set<WriteId> dedup_table;  // With range 0.
};

struct Model {
  static Model Whole() {
    Model model;
    model.ranges.fill(History());
    return model;
  }

  void Apply(WriteId id) {
    if (!dedup_table.insert(id).second) return;
    for (size_t range = 0; range < kRanges; ++range) {
      if (ranges[range] && Write::Touches(id, range)) ranges[range]->push_back(id);
    }
  }

  std::shared_ptr<RangeCopy> Capture(uint64_t range) const {
    auto copy = std::make_shared<RangeCopy>();
    copy->range = range;
    if (range < kRanges) copy->history = ranges[range].value();
    if (range == 0) copy->dedup_table = dedup_table;
    return copy;
  }

  void Install(const RangeCopy& copy) {
    if (copy.range < kRanges) ranges[copy.range] = copy.history;
    if (copy.range == 0) dedup_table = copy.dedup_table;
  }

  friend bool operator==(const Model&, const Model&) = default;

  std::array<std::optional<History>, kRanges> ranges;  // Unset while a joiner lacks it.
  std::set<WriteId> dedup_table;
};

// Checks all that clients are told against one order of the writes. It throws at the first fault.
class Witness {
 public:
  void OnAcknowledged(WriteId id) { acknowledged_.push_back(id); }
  void OnRead(size_t range, const History& history);

  size_t acknowledged() const { return acknowledged_.size(); }
  size_t reads() const { return reads_; }

 private:
  std::vector<WriteId> acknowledged_;
  std::array<History, kRanges> seen_;  // The latest read of each range,
  std::array<std::set<WriteId>, kRanges> seen_ids_;
  std::array<size_t, kRanges> checked_{};  // which had so many of `acknowledged_`.
  size_t reads_ = 0;
};

}  // namespace rowfleet::replication
