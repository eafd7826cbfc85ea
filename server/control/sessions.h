// Sessions is the part of the controller that serves clients' heartbeats and barriers. It wraps
// Membership, which is pure logic, with a lock, a clock, waiting and replication.
//
// Threads: any thread may call it. A thread of its own declares silent clients dead, and with
// backups another replicates the membership. No method but ReplicateMembership() waits.
//
// Invariant: no client is told anything that the next controller would not know. Callers see to
// that with Replicate() or ReplicateMembership().
#pragma once

#include "base/mutex.h"
#include "base/periodic.h"
#include "base/waker.h"
#include "base/worker.h"
#include "rowfleet/v1/control.pb.h"
#include "server/control/controller_context.h"
#include "server/control/membership.h"

namespace rowfleet {

class Sessions {
 public:
  // `context` must outlive this object. Every wait ends once the context is over.
  Sessions(const ControllerContext& context, Membership membership);

  // The result is done once the next controller would know all that this one knows now. Callers
  // that come together share one entry of the log.
  CommitFuturePtr Replicate();
  absl::Status ReplicateMembership() { return Replicate()->Await({After(kLongestWait)}); }

  // A session's stream begins with Open(), and ends with Leave() or Disconnect().
  absl::StatusOr<Membership::Connection> Open(const v1::SessionRequest& first);
  void Leave(ClientId client);
  void Disconnect(const Membership::Connection& connection);

  // Notes a heartbeat, and fills in the client's part of its reply. If that says `awaiting_rank`,
  // `waker` is woken when the ranks have been dealt.
  absl::Status Answer(const Membership::Connection& connection, const Waker& waker,
                      v1::SessionReply& reply);

  // A request's wait at a barrier.
  struct BarrierWait {
    explicit BarrierWait(v1::BarrierRequest given);

    v1::BarrierRequest request;
    Time deadline;
    bool has_arrived = false;
  };

  // Gives nothing while the wait goes on. Ask again when `waker` is woken, and at its deadline.
  absl::StatusOr<std::optional<v1::BarrierReply>> Barrier(BarrierWait& wait, const Waker& waker);

  absl::StatusOr<v1::CheckRoleReply> CheckRole(const v1::CheckRoleRequest& request);
  absl::StatusOr<v1::JobInfo> DescribeJob(ClientId client);

  // See Membership.
  void Claim(ClientId client, TableId table);
  std::optional<std::string> FindOtherClaim(ClientId client, TableId table);

  absl::Status CheckLive(ClientId client);
  LiveClients live_clients();
  bool IsOver();
  v1::Readings::Jobs Read();

 private:
  absl::Status Save();
  absl::StatusOr<Membership::Placement> FindMember(ClientId client)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Duration Tick();

  const ControllerContext& context_;

  Mutex mutex_;
  WaitList at_barriers_ ABSL_GUARDED_BY(mutex_);
  WaitList awaiting_ranks_ ABSL_GUARDED_BY(mutex_);
  Membership membership_ ABSL_GUARDED_BY(mutex_);
  uint64_t changes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t saved_changes_ ABSL_GUARDED_BY(mutex_) = 0;
  v1::Traffic barrier_waits_ ABSL_GUARDED_BY(mutex_);
  std::optional<Worker<std::shared_ptr<CommitFuture>>> saver_;
  Periodic ticker_;
};

}  // namespace rowfleet
