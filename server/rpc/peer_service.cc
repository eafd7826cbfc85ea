#include "server/rpc/peer_service.h"

namespace rowfleet {
namespace {

// Hands another copy's messages to the log, and tells it when they end.
class LinkCall final : public Reactor {
 public:
  LinkCall(ServerStream& stream, ReplicaManager& manager) : stream_(stream), manager_(manager) {}

  ~LinkCall() override {
    if (const std::shared_ptr<PartitionReplica> last = heard_by_.lock())
      last->log()->OnDisconnected(sender_);
  }

  absl::StatusOr<Await> React() override {
    const ReplicaManager::Assignment assignment = manager_.assignment();
    ReplicatedLog* const log = assignment.replica == nullptr ? nullptr : assignment.replica->log();
    RF_ASSIGN_OR_RETURN(
        const std::optional<replication::Message> message,
        ReadMessage(stream_, log != nullptr ? assignment.generation_key : GenerationKey()));
    if (!message || log == nullptr) return Await::End();
    sender_ = message->from;
    heard_by_ = assignment.replica;
    log->Receive(*message);
    return Await::Request();
  }

 private:
  ServerStream& stream_;
  ReplicaManager& manager_;
  std::weak_ptr<PartitionReplica> heard_by_;
  replication::ReplicaId sender_;
};

}  // namespace

void AddLinkRoute(Routes& routes, ReplicaManager& manager) {
  routes[kLinkPath] = Route::To<LinkCall>(WorkKind::kReplication, manager);
}

absl::Status ServeStage(ReplicaManager& manager, const v1::Change& change) {
  const ReplicaManager::Assignment assignment = manager.assignment();
  if (Generation{change.generation()} != assignment.generation_key.generation ||
      assignment.replica == nullptr) {
    if (manager.server().options.fleet.copies > 1) return Unavailable("it has restarted");
    return DataLoss("it has restarted, and lost its rows");
  }
  if (change.key() != assignment.generation_key.key)
    return FailedPrecondition("only the controller stages changes");
  const WaitLimit limit = manager.Limit(kLongestChange);
  RF_ASSIGN_OR_RETURN(const LeaseId lease_id, assignment.replica->AwaitLease(limit));
  return assignment.replica->Stage(lease_id, change, limit);
}

absl::StatusOr<std::vector<v1::Checksums>> ServeVerify(ReplicaManager& manager,
                                                       const v1::VerifyRequest& request) {
  constexpr int kRangesInPart = 4096;
  RF_RETURN_IF_ERROR(manager.CheckServes(Generation{request.generation()}));
  const std::shared_ptr<PartitionReplica> replica = manager.assignment().replica;
  if (replica == nullptr) return Unavailable("it has no copy");
  if (!request.collect()) {
    const WaitLimit limit = manager.Limit(kLongestChange);
    RF_ASSIGN_OR_RETURN(const LeaseId lease_id, replica->AwaitLease(limit));
    RF_RETURN_IF_ERROR(replica->ChecksumAllCopies(lease_id, request.run(), limit));
  }
  // A backup that is further behind than this has been removed.
  RF_ASSIGN_OR_RETURN(const v1::Checksums sums,
                      replica->state().sums().Await(
                          request.run(), manager.Limit(manager.server().options.max_lag)));
  std::vector<v1::Checksums> parts(sums.ranges_size() / kRangesInPart + 1);
  for (int i = 0; i < sums.ranges_size(); ++i)
    *parts[i / kRangesInPart].add_ranges() = sums.ranges(i);
  return parts;
}

}  // namespace rowfleet
