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

  // Among target_size ^ dimensions trainers, so many rounds give the exact mean.
  int dimensions = 1;

  Strategy strategy = {};  // Neither a ring nor a tree.
  Compression compression = Compression::kNone;

  NodeOptions node = {};  // A bandwidth that is not given is learned from the rounds.

  // Whether it keeps its last mean for latecomers to fetch.
  bool share = true;
};

struct AverageOptions {
  double weight = 1;         // 0 for a helper, which gets the mean and adds nothing to it.
  std::string payload = {};  // For all members, of up to 4 KiB.

  // To find a group, and again for its round.
  std::chrono::milliseconds timeout = std::chrono::minutes(2);
};

struct Averaged {
  struct Member {
    std::string label;  // As in "pid 71 on node3".
    double weight;
    double bandwidth;  // In Gbit/s, as the work was shared by. 0 if it was unknown.
    std::string payload;
  };

  uint64_t group_id;
  std::vector<Member> members;  // In the same order for all.
  int position;                 // The caller's among them.
  uint64_t rounds;              // How many are behind the mean, with this one.
};

// One trainer's place among all those of the fleet that use the same key. Thread-safe and cheap to
// copy. It makes one call at a time.
class Averager {
 public:
  // Finds a group, and replaces the tensors, which are floating point, by its weighted mean. After
  // an error they are as they were, and it may be called again at once.
  absl::StatusOr<Averaged> Average(const MutableTensorList& tensors,
                                   const AverageOptions& options = {}) const;

  // Replaces the tensors by another trainer's last mean, and gives the rounds behind that.
  // NOT_FOUND if nobody offers one within `wait`. After an error they are as they were.
  absl::StatusOr<uint64_t> Fetch(const MutableTensorList& tensors,
                                 std::chrono::milliseconds wait = std::chrono::seconds(3)) const;

  // So does closing the client, or dropping the last handle.
  void Close() const;

 private:
  friend class Client;
  class Core;

  explicit Averager(std::shared_ptr<Core> core) : core_(std::move(core)) {}

  std::shared_ptr<Core> core_;
};

}  // namespace rowfleet
