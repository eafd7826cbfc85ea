// A PartitionStream sends one partition's requests to its primary, in order, with a bounded number
// of bytes in flight. Reads of a shard on this host are served from shared memory instead, and
// large writes to it go through a ring there. Large writes to other hosts are sent from the
// caller's own memory, where their rows lie in order.
//
// If the gRPC stream is cut or the primary is replaced, every unanswered chunk is sent again. That
// is safe because each copy deduplicates writes by client, sequence number and chunk index.
//
// A PartitionStream belongs to the one thread that is in RequestExecutor::Run(), which polls all
// partitions in one loop. So its methods never wait for rows or replies. They block only to map a
// shard or a ring, to get lent memory back from a stream that is given up, and to ask a server that
// has timed out whether it is saving a checkpoint.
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

// Gives a client's writes their sequence numbers, from 1, and tracks which writes may still be
// resent, so that servers can forget the others. Thread-safe.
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

  // Returns a number below which every write to `table` has ended. It is kept by table because a
  // synchronous step on another table may stay open for a long time.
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

// What the PartitionStreams of one group of operations have in common.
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

class PartitionStream {
 public:
  // `context` and `stream` must outlive this object.
  PartitionStream(const ExecutionContext& context, int partition, ConnectionSet::Stream& stream);
  ~PartitionStream();

  void Add(Operation& operation, std::vector<Position> positions);

  // Handles a reply if one has arrived, and sends the next message if there is room.
  void Advance();

  // Copies rows from the cache, or from shared memory, and returns true if there were any to copy.
  // A read that fails in shared memory falls back to the network.
  bool ServeLocally();

  // The time at which the caller should stop polling, and call CheckProgress() if nothing happened.
  Time wake_time() const;
  // Resends if the resolver has given up on a silent server, and fails all requests at the timeout.
  void CheckProgress();

  // A server answers a stream in order. This says whether the table that is first in line has kept
  // another table's requests waiting for long, which MoveOtherTablesTo() mends.
  bool IsHeldUpByOneTable() const;
  // `other` must be new, and for the same partition.
  void MoveOtherTablesTo(PartitionStream& other);

  // Ends every unfinished request with `status`.
  void FailAll(const absl::Status& status);

  bool done() const { return pending_.empty() && next_request_ == requests_.size(); }

 private:
  struct PendingChunk {
    size_t request_index;
    PartitionRequest::Chunk chunk;
    uint32_t index;
    uint32_t count;    // How many chunks the request has.
    size_t row_bytes;  // The bytes of rows to send plus those to receive.
    size_t ids_sent = 0;
    size_t bytes_sent = 0;
    size_t bytes_received = 0;
    bool is_in_ring = false;
  };

  void PlanNextRequest();
  bool MustWait(const Operation& operation) const;
  void QueueChunks();
  void Send();
  // Gives nothing if the rows must wait for room in the ring.
  std::optional<OutFrame> MakeMessage(PendingChunk& pending, v1::RowsRequest::Header header,
                                      size_t ids, size_t bytes);
  void OpenRing(uint64_t name);
  absl::Status Receive(const InFrame& frame);
  void OnStreamEnded(const absl::Status& outcome);
  void ResetForResend();
  void Finish(PartitionRequest& request);

  const ExecutionContext& context_;
  const int partition_;
  std::unique_ptr<RowsCall>& stream_;
  int& server_;  // The server of the current stream, or of the last one.

  std::vector<PartitionRequest> requests_;
  size_t next_request_ = 0;                // Earlier requests are finished or split into chunks.
  std::shared_ptr<const Segment> mapped_;  // Set if the next request will be read from here.

  std::deque<PendingChunk> pending_;  // The chunks that are not fully answered, oldest first.
  size_t sent_ = 0;                   // How many of `pending_` were fully sent on this stream.
  size_t bytes_in_flight_ = 0;        // The sum of `row_bytes` over those sent chunks.

  TableId first_table_ = {};  // That of the first of `pending_`.
  Time first_since_ = Clock::now();
  Duration patience_with_first_{100};

  Retry retry_;
  Time next_try_;
  Time last_progress_ = Clock::now();
};

}  // namespace rowfleet
