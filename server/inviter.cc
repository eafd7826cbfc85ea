#include "server/inviter.h"

namespace rowfleet {

void Inviter::Invite() {
  const Node::Place place = node_.place();
  if (place.copy == nullptr) return;
  if (!place.open) {
    // It may have missed the founder's word, and have it only from the log.
    if (const v1::Directive last = place.copy->state().directive(); last.open()) node_.Direct(last);
    return;
  }
  const ReplicatedLog::Standing standing = place.copy->log()->standing();
  if (standing.state != v1::ServerInfo::STATE_SERVING) return;
  const ServerOptions& options = node_.server().options;
  std::vector<int> missing;
  for (int copy = 0; copy < options.fleet.copies; ++copy) {
    const int server = options.fleet.ServerOf(node_.server().partition(), copy);
    if (server != options.server_id && !standing.lags.contains(server)) missing.push_back(server);
  }
  if (missing.empty()) return;
  v1::Directive directive = place.copy->state().directive();
  directive.set_open(true);
  peers_.Ask(missing, methods::kDirect, {directive}, node_.Limit(std::chrono::seconds(1)));
}

}  // namespace rowfleet
