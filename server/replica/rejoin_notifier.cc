#include "server/replica/rejoin_notifier.h"

namespace rowfleet {

void RejoinNotifier::Notify() {
  const ReplicaManager::Assignment assignment = manager_.assignment();
  if (assignment.replica == nullptr) return;
  if (!assignment.open) {
    // This server may have missed server 0's call that opens the fleet, and have that only in its
    // log.
    if (const v1::Directive last = assignment.replica->state().directive(); last.open())
      manager_.Direct(last);
    return;
  }
  const ReplicatedLog::ReplicationState replication_state =
      assignment.replica->log()->replication_state();
  if (replication_state.state != v1::ServerInfo::STATE_SERVING) return;
  const ServerOptions& options = manager_.server().options;
  std::vector<int> missing;
  for (int copy = 0; copy < options.fleet.copies; ++copy) {
    const int server = options.fleet.ServerOf(manager_.server().partition(), copy);
    if (server != options.server_id && !replication_state.lags.contains(server))
      missing.push_back(server);
  }
  if (missing.empty()) return;
  v1::Directive directive = assignment.replica->state().directive();
  directive.set_open(true);
  peers_.Ask(missing, methods::kDirect, {directive}, manager_.Limit(std::chrono::seconds(1)));
}

}  // namespace rowfleet
