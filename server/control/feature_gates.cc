#include "server/control/feature_gates.h"

#include "net/wire/features.h"
#include "net/wire/handshake.h"

namespace rowfleet {
namespace {

enum class WhoMustHaveIt { kAllThatAnswer, kOnlyCopies };

absl::Status CheckServers(const std::string& feature, WhoMustHaveIt who,
                          const ControllerContext& context, ClusterStatePublisher& publisher,
                          FleetChannels& peers) {
  // While a fleet preloads its tables, no server says that it serves.
  const bool is_open = publisher.decisions().directive().preloaded();
  const std::vector<absl::StatusOr<v1::ServerInfo>> servers = peers.Ask(
      peers.All(), methods::kDescribe, {PlainGreeting()}, context.Limit(kDirectiveTimeout));
  for (int id = 0; id < std::ssize(servers); ++id) {
    const int partition = context.fleet.PartitionOf(id);
    const int primary = publisher.resolver().Find(partition).server;
    RF_RETURN_IF_ERROR(servers[primary].status());
    if (is_open && servers[primary]->state() != v1::ServerInfo::STATE_SERVING) {
      return Unavailable("partition ", partition, " is failing over");
    }
    const bool is_copy = id == primary || servers[primary]->lags().contains(id);
    if (!is_copy && (who == WhoMustHaveIt::kOnlyCopies || !servers[id].ok())) continue;
    RF_RETURN_IF_ERROR(servers[id].status());
    RF_RETURN_IF_ERROR(CheckFeatures(id, servers[id]->features(), Features{feature}));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status EnableFeature(const std::string& feature, const ControllerContext& context,
                           ClusterStatePublisher& publisher, FleetChannels& peers) {
  if (feature == kSpreadCopies)
    return InvalidArgument("a fleet's placement is fixed when it forms");
  const v1::Directive directive = publisher.decisions().directive();
  const auto& enabled = directive.enabled_features();
  if (std::find(enabled.begin(), enabled.end(), feature) == enabled.end()) {
    RF_RETURN_IF_ERROR(
        CheckServers(feature, WhoMustHaveIt::kAllThatAnswer, context, publisher, peers));
    RF_RETURN_IF_ERROR(publisher.Decide([&](v1::DecisionsImage& decisions) {
      decisions.mutable_directive()->add_enabled_features(feature);
    }));
    RF_RETURN_IF_ERROR(publisher.Broadcast(peers));
  }
  // An older server may have begun to join before its primary heard of the decision.
  return CheckServers(feature, WhoMustHaveIt::kOnlyCopies, context, publisher, peers);
}

}  // namespace rowfleet
