#pragma once

#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "base/mutex.h"
#include "base/waker.h"
#include "collective/chunk_reducer.h"

namespace rowfleet {

// One server's state for one round of the server strategy, or for comparing one round's claims.
// Thread-safe: each node's Aggregate call loops on Next(), and does the reading, reducing and
// writing outside the lock.
//
// Only a sliding window of a few chunks is held, so the slowest node sets the pace. A chunk leaves
// the window once every node that needs its result has taken it. Nothing here is replicated.
class Aggregation {
 public:
  // What a node's call is to do next.
  struct Step {
    enum class Kind { kRead, kWrite, kReadHasAll, kWait, kEnd };

    Kind kind;
    int chunk = 0;
    collective::Payload result = {};  // For kWrite.
  };

  static absl::Status Check(const v1::Work& work, int node);

  // `work` must have passed Check().
  explicit Aggregation(v1::Work work);

  const v1::Work& work() const { return work_; }

  // Returns false if the aggregation has failed. A node that joins twice makes it fail.
  bool Join(int node);

  // Returns the node's next step. After kWait, `waker` is woken when there may be another.
  absl::StatusOr<Step> Next(int node, const Waker& waker);

  // The nodes that the others are waiting for.
  std::vector<int> SlowestNodes();

  // Adds the input that a kRead step asked for. If it was the chunk's last, returns all the chunk's
  // inputs by node, and the caller must reduce them and Publish() the result.
  std::optional<std::map<int, collective::Payload>> AddInput(int node, collective::Payload input);
  void Publish(int chunk, collective::Payload result);

  // Records that the node has confirmed all its results, after a kReadHasAll step.
  void NoteHasAll(int node);

  // Records that the node's call has ended. If that is before NoteHasAll(), all the other nodes get
  // `status`.
  void Leave(int node, const absl::Status& status);

 private:
  struct NodeState {
    bool joined = false;
    // The next chunk that the node sends, and the next that it gets. Each is the number of chunks
    // once none is left.
    int next_input = 0;
    int next_result = 0;
    bool has_all = false;
  };

  struct ChunkState {
    int inputs_missing = 0;
    int results_owed = 0;
    std::map<int, collective::Payload> inputs = {};
    std::optional<collective::Payload> result = {};
  };

  template <typename Predicate>
  int NextChunkFor(int from, int node, Predicate concerns) const;
  std::optional<Step> FindStep(int node) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AdvanceWindow() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const v1::Work work_;

  Mutex mutex_;
  WaitList waiting_ ABSL_GUARDED_BY(mutex_);
  std::vector<NodeState> nodes_ ABSL_GUARDED_BY(mutex_);
  std::map<int, ChunkState> window_ ABSL_GUARDED_BY(mutex_);  // By chunk.
  int next_chunk_ ABSL_GUARDED_BY(mutex_) = 0;
  int nodes_done_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status fault_ ABSL_GUARDED_BY(mutex_);
};

// A server's aggregations in progress, by group, round and fingerprint. Thread-safe.
class Aggregations {
 public:
  // Adds `node` to the aggregation for `work`, which is created if needed. If the node had already
  // joined, it is retrying: the old aggregation fails, and a new one begins.
  absl::StatusOr<std::shared_ptr<Aggregation>> Join(const v1::Work& work, int node);

 private:
  using Key = std::tuple<uint64_t, uint64_t, uint64_t>;

  Mutex mutex_;
  std::map<Key, std::weak_ptr<Aggregation>> open_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
