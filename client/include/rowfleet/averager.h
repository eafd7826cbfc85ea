// Averaging among trainers that come and go. See docs/collectives.md.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "rowfleet/group.h"

namespace rowfleet {

struct AveragerOptions {
  // A group starts at once with `target_size` members, or after `window` with `min_size`.
  int target_size = 8;
  int min_size = 2;
  std::chrono::milliseconds window = std::chrono::seconds(3);

  // With target_size ^ dimensions trainers, `dimensions` rounds give the exact mean.
  int dimensions = 1;

  Strategy strategy = {};  // Must not be a ring or a tree.
  Compression compression = Compression::kNone;

  NodeOptions node = {};  // A bandwidth that is not given is learned from the rounds.

  // Whether the averager keeps its last mean, for trainers that join later to fetch.
  bool share = true;
};

struct AverageOptions {
  double weight = 1;         // 0 for a helper, which gets the mean and adds nothing to it.
  std::string payload = {};  // Delivered to all members. Up to 4 KiB.

  // Applies once to finding a group, and again to that group's round.
  std::chrono::milliseconds timeout = std::chrono::minutes(2);
};

struct Averaged {
  struct Member {
    std::string label;  // As in "pid 71 on node3".
    double weight;
    double bandwidth;  // The Gbit/s assumed when the work was divided. 0 if unknown.
    std::string payload;
  };

  uint64_t group_id;
  std::vector<Member> members;  // Every member sees the same order.
  int position;                 // The caller's index in `members`.
  uint64_t rounds;              // How many rounds went into the mean, including this one.
};

// Averages tensors with the other trainers of the fleet that use the same key. Each call forms a
// new group from whoever is available. Thread-safe and cheap to copy. Calls run one at a time.
class Averager {
 public:
  // Finds a group, and replaces the tensors, which must be floating point, by the group's weighted
  // mean. After an error the tensors are unchanged, and the call may be repeated at once.
  absl::StatusOr<Averaged> Average(const MutableTensorList& tensors,
                                   const AverageOptions& options = {}) const;

  // Replaces the tensors by another trainer's last mean, and returns the number of rounds that went
  // into it. NOT_FOUND if nobody offers a mean within `wait`. After an error the tensors are
  // unchanged.
  absl::StatusOr<uint64_t> Fetch(const MutableTensorList& tensors,
                                 std::chrono::milliseconds wait = std::chrono::seconds(3)) const;

  // Closes the averager. Closing the client or destroying the last handle does the same.
  void Close() const;

 private:
  friend class Client;
  class Core;

  explicit Averager(std::shared_ptr<Core> core) : core_(std::move(core)) {}

  std::shared_ptr<Core> core_;
};

}  // namespace rowfleet
