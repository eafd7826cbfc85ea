#pragma once

#include <deque>
#include <optional>

#include "base/time.h"

namespace rowfleet::collective {

// Estimates a node's bandwidth from the bytes that it receives in one round. A whole round goes at
// the pace of its slowest node, so the estimate is the peak rate over a sliding window, which is
// reached when the other nodes had data to send.
class BandwidthEstimator {
 public:
  // `expected_bytes` is roughly how much the node will receive in the round.
  explicit BandwidthEstimator(size_t expected_bytes)
      : span_(std::max<size_t>(expected_bytes / 4, 1 << 20)) {}

  void Record(Time now, size_t bytes_so_far) {
    if (bytes_so_far == (marks_.empty() ? 0 : marks_.back().bytes)) return;
    marks_.push_back({now, bytes_so_far});
    while (marks_.size() > 1 && bytes_so_far - marks_[1].bytes >= span_) marks_.pop_front();
    const size_t bytes = bytes_so_far - marks_[0].bytes;
    if (bytes < span_ || now <= marks_[0].time) return;
    const double rate = 8e-9 * static_cast<double>(bytes) / ToSeconds(now - marks_[0].time);
    peak_ = std::max(peak_.value_or(0), rate);
  }

  // The estimate in Gbit/s, or nullopt if too few bytes have arrived.
  std::optional<double> peak() const { return peak_; }

 private:
  struct Mark {
    Time time;
    size_t bytes;
  };

  size_t span_;
  std::deque<Mark> marks_;
  std::optional<double> peak_;
};

}  // namespace rowfleet::collective
