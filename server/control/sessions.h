// Sessions is the part of the controller that serves clients' heartbeats and barriers. It wraps
// Membership, which is pure logic, with a lock, a clock, waiting and replication.
//
// Threads: any thread may call it. A thread of its own declares silent clients dead.
//
// Invariant: no client is told anything that the next controller would not know. Serve() sees to
// that itself, and callers of the other methods use ReplicateMembership().
#pragma once

#include "base/mutex.h"
#include "base/periodic.h"
#include "net/rpc/rpc_server.h"
#include "rowfleet/v1/control.pb.h"
#include "server/control/controller_context.h"
#include "server/control/membership.h"

namespace rowfleet {

class Sessions {
 public:
  using SessionInfo = std::function<v1::SessionReply()>;

  // `context` must outlive this object. Every wait ends once the context is over.
  Sessions(const ControllerContext& context, Membership membership);

  // Waits until the next controller would know all that this one knows now. Call it before telling
  // anyone the result of a method other than Serve().
  absl::Status ReplicateMembership();

  // Serves a session stream to its end, given its first request. Each reply is built on the result
  // of `session_info`.
  absl::Status Serve(const v1::SessionRequest& first, const SessionInfo& session_info,
                     ServerStream& stream);

  absl::StatusOr<v1::BarrierReply> Barrier(const v1::BarrierRequest& request);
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
  absl::StatusOr<Membership::Connection> Open(const v1::SessionRequest& first);
  absl::Status ServeHeartbeats(const Membership::Connection& connection,
                               const SessionInfo& session_info, ServerStream& stream);
  absl::StatusOr<v1::SessionReply> Answer(const Membership::Connection& connection,
                                          v1::SessionReply reply);
  absl::StatusOr<Membership::Placement> FindMember(ClientId client)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Duration Tick();

  const ControllerContext& context_;

  Mutex save_mutex_;  // Taken before mutex_. Callers that queue for it share one save.
  uint64_t saved_changes_ ABSL_GUARDED_BY(save_mutex_) = 0;

  Mutex mutex_;
  CondVar changed_;  // A barrier was released, or a client came or went.
  Membership membership_ ABSL_GUARDED_BY(mutex_);
  uint64_t changes_ ABSL_GUARDED_BY(mutex_) = 0;
  v1::Traffic barrier_waits_ ABSL_GUARDED_BY(mutex_);
  Periodic ticker_;
};

}  // namespace rowfleet
