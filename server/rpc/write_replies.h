#pragma once

#include <deque>
#include <optional>

#include "server/replica/partition_replica.h"
#include "server/rpc/rows_stream.h"
#include "server/storage/table_meter.h"

namespace rowfleet {

// Whether the error is about this server and not about the request. The client then sends the
// request again, on another stream.
inline bool EndsStream(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

// The replies that one stream owes to its writes, in order. Each leaves once its write has been
// applied, so the stream can read the next write while the backups take the last.
class WriteReplies {
 public:
  struct Pending {
    PrimaryLease lease;
    std::string table;
    MeteredRequest metered;
    CommitFuturePtr commit = nullptr;
    std::optional<StepTicket> step = {};
    Time step_deadline = {};  // Until when to wait for the step to end.
  };

  // All three must outlive this object.
  WriteReplies(ServerStream& stream, ReplyWriter& replies, const WaitLimit& limit)
      : stream_(stream), replies_(replies), limit_(limit) {}

  size_t size() const { return pending_.size(); }
  void Add(Pending pending) { pending_.push_back(std::move(pending)); }

  // Sends the replies that are due, and gives what the next one waits for. An error is the end of
  // the stream.
  absl::StatusOr<Await> SendDue();

 private:
  // Gives nothing once it has replied.
  absl::StatusOr<std::optional<Await>> TryToReply(const Pending& pending);
  absl::Status ConfirmStep(const Pending& pending, const StepState& state) const;

  ServerStream& stream_;
  ReplyWriter& replies_;
  const WaitLimit& limit_;
  std::deque<Pending> pending_;
};

}  // namespace rowfleet
