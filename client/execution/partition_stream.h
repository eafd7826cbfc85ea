#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "client/connection/connection_pool.h"
#include "client/connection/shm_cache.h"
#include "client/execution/sequencer.h"
#include "client/operation/partition_request.h"
#include "net/discovery/primary_resolver.h"
#include "net/rpc/retry.h"
#include "net/wire/rows_codec.h"
#include "net/wire/traffic_meter.h"
#include "rowfleet/client_options.h"
#include "rowfleet/v1/control.pb.h"

namespace rowfleet {

// What the pipelines of one transfer share.
struct ExecutionContext {
  const ClientOptions& options;
  const v1::SessionReply& welcome;
  PrimaryResolver& resolver;
  ConnectionSet& connections;
  ShmCache& mappings;
  Meter& same_host_pulls;
  Sequencer& sequencer;
  Outages& outages;
  std::function<void(Operation&)> on_share_finished;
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

  bool done() const { return requests_.empty() && next_share_ == shares_.size(); }

 private:
  struct Request {
    size_t share;
    PartitionRequest::Piece piece;
    uint32_t chunk;
    uint32_t chunks;   // Of its share.
    size_t row_bytes;  // In all, both ways.
    size_t ids_sent = 0;
    size_t bytes_sent = 0;
    size_t bytes_received = 0;
  };

  void PlanShares();
  bool MustWait(const Operation& operation) const;
  void PlanRequests();
  void Send();
  absl::Status Receive(const InFrame& frame);
  void OnStreamEnded(const absl::Status& outcome);
  void StartOver();
  void Finish(PartitionRequest& share);

  const ExecutionContext& context_;
  const int partition_;
  std::unique_ptr<Call>& stream_;
  int& server_;  // That of the stream, or of the last one.

  std::vector<PartitionRequest> shares_;
  size_t next_share_ = 0;                  // Those before it are served, or have requests.
  std::shared_ptr<const Segment> mapped_;  // Set while the next share is due from memory.

  std::deque<Request> requests_;  // Those with no full answer.
  size_t sent_ = 0;               // How many of them are wholly sent, on this stream.
  size_t bytes_in_flight_ = 0;    // Their rows.

  Retry retry_;
  Time next_try_;
  Time last_progress_ = Clock::now();
};

}  // namespace rowfleet
