#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "client/connection/connection_pool.h"
#include "client/connection/shm_cache.h"
#include "client/operation/partition_request.h"
#include "net/discovery/primary_resolver.h"
#include "net/rpc/retry.h"
#include "net/wire/rows_codec.h"
#include "net/wire/traffic_meter.h"
#include "rowfleet/client_options.h"
#include "rowfleet/v1/control.pb.h"

namespace rowfleet {

// Numbers a client's writes from 1, and knows which may still be sent again. Thread-safe.
class Sequencer {
 public:
  uint64_t Begin(TableId table) {
    MutexLock lock(mutex_);
    open_.emplace(table, next_);
    return next_++;
  }

  void End(TableId table, uint64_t sequence) {
    MutexLock lock(mutex_);
    open_.erase({table, sequence});
  }

  // Every write to the table below this has ended. A step on another may be open for long.
  uint64_t Acknowledged(TableId table) {
    MutexLock lock(mutex_);
    const auto first = open_.lower_bound({table, 0});
    return first == open_.end() || first->first != table ? next_ : first->second;
  }

 private:
  Mutex mutex_;
  uint64_t next_ ABSL_GUARDED_BY(mutex_) = 1;
  std::set<std::pair<TableId, uint64_t>> open_ ABSL_GUARDED_BY(mutex_);
};

// What the pipelines of one transfer share.
struct ExecutionContext {
  const ClientOptions& options;
  const v1::SessionReply& session_info;
  PrimaryResolver& resolver;
  ConnectionSet& connections;
  ShmCache& shm_cache;
  Meter& same_host_pulls;
  Sequencer& sequencer;
  Outages& outages;
  std::function<void(Operation&)> on_request_finished;
};

// Carries one partition's shares to its primary, in order, with a bounded number of bytes on their
// way. When the stream is cut, or the primary replaced, it sends again all that has no answer;
// every copy knows an entry that it has seen. None of its methods waits for the network.
class PartitionStream {
 public:
  // `context` outlives it.
  PartitionStream(const ExecutionContext& context, int partition);
  ~PartitionStream();

  void Add(Operation& operation, std::vector<Position> positions);

  // Takes the replies that have come, and sends what may be sent.
  void Advance();

  // Serves the next share from mapped memory, if that is due. True if it has tried.
  bool ServeMapped();

  // When to stop polling, and to call CheckProgress() if nothing has happened.
  Time wake_time() const;
  void CheckProgress();

  // Ends the shares that have not ended.
  void FailAll(const absl::Status& status);

  bool done() const { return pending_.empty() && next_request_ == requests_.size(); }

 private:
  struct PendingChunk {
    size_t request_index;
    PartitionRequest::Chunk chunk;
    uint32_t index;
    uint32_t count;    // Of its share.
    size_t row_bytes;  // In all, both ways.
    size_t ids_sent = 0;
    size_t bytes_sent = 0;
    size_t bytes_received = 0;
  };

  void PlanNextRequest();
  bool MustWait(const Operation& operation) const;
  void QueueChunks();
  void Send();
  absl::Status Receive(const InFrame& frame);
  void OnStreamEnded(const absl::Status& outcome);
  void ResetForResend();
  void Finish(PartitionRequest& request);

  const ExecutionContext& context_;
  const int partition_;
  std::unique_ptr<Call>& stream_;
  int& server_;  // That of the stream, or of the last one.

  std::vector<PartitionRequest> requests_;
  size_t next_request_ = 0;                // Those before it are served, or have requests.
  std::shared_ptr<const Segment> mapped_;  // Set while the next share is due from memory.

  std::deque<PendingChunk> pending_;  // Those with no full answer.
  size_t sent_ = 0;                   // How many of them are wholly sent, on this stream.
  size_t bytes_in_flight_ = 0;        // Their rows.

  Retry retry_;
  Time next_try_;
  Time last_progress_ = Clock::now();
};

}  // namespace rowfleet
