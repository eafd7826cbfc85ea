#pragma once

#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "base/mutex.h"
#include "collective/chunk_reducer.h"

namespace rowfleet {

// One server's work in one round, shared by the threads of the nodes' calls. Only a few chunks are
// held at a time, so the slowest node sets the pace. Thread-safe.
class Aggregation {
 public:
  // What a node's thread is to do next.
  struct Step {
    enum class Kind { kRead, kWrite, kReadHasAll, kReportWaiting, kEnd };

    Kind kind;
    int chunk = 0;
    collective::Payload result = {};    // For kWrite.
    std::vector<int> waiting_for = {};  // For kReportWaiting.
  };

  static absl::Status Check(const v1::Work& work, int node);

  // `work` has been checked.
  explicit Aggregation(v1::Work work);

  const v1::Work& work() const { return work_; }

  // False if the node has joined before, or the work is over.
  bool Join(int node);

  // Waits for something to do, or gives kReportWaiting at the deadline.
  absl::StatusOr<Step> Next(int node, Time deadline);

  // After a kRead. The caller that gets the chunk's inputs, by node, is to Publish() their result.
  std::optional<std::map<int, collective::Payload>> AddInput(int node, collective::Payload input);
  void Publish(int chunk, collective::Payload result);

  void NoteHasAll(int node);

  // A node's call is over. If that is too early, all the others get `status`.
  void Leave(int node, const absl::Status& status);

 private:
  struct NodeState {
    bool joined = false;
    int next_input = 0;  // Chunks. At the end, their number.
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
  std::vector<int> SlowestNodes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AdvanceWindow() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const v1::Work work_;

  Mutex mutex_;
  CondVar changed_;
  std::vector<NodeState> nodes_ ABSL_GUARDED_BY(mutex_);
  std::map<int, ChunkState> window_ ABSL_GUARDED_BY(mutex_);  // By chunk.
  int next_chunk_ ABSL_GUARDED_BY(mutex_) = 0;
  int nodes_done_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status fault_ ABSL_GUARDED_BY(mutex_);
};

// The aggregations that a server has in hand. Thread-safe.
class Aggregations {
 public:
  // If the node was in it already, the old one fails and a new one begins.
  absl::StatusOr<std::shared_ptr<Aggregation>> Join(const v1::Work& work, int node);

 private:
  using Key = std::tuple<uint64_t, uint64_t, uint64_t>;

  Mutex mutex_;
  std::map<Key, std::weak_ptr<Aggregation>> open_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
