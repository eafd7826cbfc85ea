#include "rowfleet/server.h"

#include "base/log.h"
#include "net/segment_exchange.h"
#include "server/inviter.h"
#include "server/metrics/endpoint.h"
#include "server/metrics/exposition.h"
#include "server/metrics/readings.h"
#include "server/routes.h"
#include "server/startup.h"
#include "server/views/own_coordinator.h"

namespace rowfleet {
namespace {

// Server 0 calls only the servers of its own ip_config, so each of the others greets it once:
// otherwise one with another file, or another token, would wait for ever.
class Greeter {
 public:
  explicit Greeter(Node& node)
      : node_(node),
        peers_(node.server().options.fleet, node.server().credentials),
        thread_([this] { return Greet(); }) {}

 private:
  Duration Greet() {
    Equipment& server = node_.server();
    const absl::Status status =
        peers_
            .Ask({0}, methods::kDescribe, {MakeServerGreeting(server.options)},
                 node_.Limit(kDirectiveTimeout))[0]
            .status();
    if (absl::IsUnavailable(status)) {
      if (++tries_ == 5 && node_.Info().generation() == 0) {
        LogWarning("waiting for the fleet: ", status.message());
      }
      return Duration(500);
    }
    if (!status.ok()) server.lifetime.End(status);
    return kLongestWait;
  }

  Node& node_;
  Peers peers_;
  int tries_ = 0;
  Periodic thread_;
};

FleetConfig AsDialled(const ServerOptions& options, const StartupPlan& plan) {
  FleetConfig fleet = options.fleet;
  fleet.servers[options.server_id] = plan.listen.front();
  return fleet;
}

class RunningServer final : public Server {
 public:
  RunningServer(ServerOptions options, const StartupPlan& plan)
      : server_{std::move(options), plan.credentials, plan.view_store_credentials},
        leadership_(node_, AsDialled(server_.options, plan)) {}

  // Ends every wait, so that the members can stop in turn.
  ~RunningServer() override {
    Stop();
    node_.Stop();
  }

  absl::Status Listen(const StartupPlan& plan) {
    RF_RETURN_IF_ERROR(node_.Equip());
    const ServerOptions& options = server_.options;
    const std::string& token = server_.credentials.token;
    auto segments =
        SegmentServer::Start(server_.incarnation, {token, options.mutual_tls},
                             [this](const SegmentId& id) { return node_.FindSegment(id); });
    if (!segments.ok()) {
      LogWarning("clients on this host will pull over the network: ", segments.status().message());
    }
    segment_server_ = std::move(segments).value_or(nullptr);
    RF_ASSIGN_OR_RETURN(rpc_server_,
                        RpcServer::Start({plan.listen, plan.door, options.client_timeout},
                                         MakeRoutes(node_, leadership_)));
    RF_RETURN_IF_ERROR(Annotate(ServeMetrics(plan), "--metrics-port"));
    const bool has_backups = options.fleet.copies > 1;
    if (has_backups && options.server_id == 0 && options.coordinator.empty()) {
      RF_ASSIGN_OR_RETURN(keeper_, Annotate(CoordinatorKeeper::Start(options, token),
                                            "cannot start the coordinator"));
    }
    LogInfo("server ", options.server_id, " of ", options.fleet.size(), " listens on ",
            plan.listen.front().ToString(), ", for ", plan.door.Describe());
    if (has_backups && options.server_id % options.fleet.copies == 0)
      LogInfo(DescribeCopies(options));
    if (has_backups) inviter_.emplace(node_);
    leadership_.Start();
    if (options.server_id != 0) greeter_.emplace(node_);
    return absl::OkStatus();
  }

  absl::Status Wait() override { return server_.lifetime.Wait(); }
  void Stop() override { server_.lifetime.End(absl::OkStatus()); }

 private:
  absl::Status ServeMetrics(const StartupPlan& plan) {
    const int port = static_cast<int>(MetricsPortOf(server_.options));
    if (port == 0) return absl::OkStatus();
    std::vector<Address> listen = plan.listen;
    for (Address& address : listen) address.port = port;
    RF_ASSIGN_OR_RETURN(metrics_, MetricsEndpoint::Start(listen, plan.door, [this] {
                          return FormatMetrics(node_.Info(), TakeReadings(node_, leadership_));
                        }));
    LogInfo("server ", server_.options.server_id, " has its metrics at ",
            plan.door.tls == nullptr ? "http://" : "https://", listen[0].ToString(), "/metrics");
    return absl::OkStatus();
  }

  Equipment server_;
  Node node_{server_};
  Leadership leadership_;
  std::optional<Greeter> greeter_;
  std::optional<Inviter> inviter_;
  std::unique_ptr<CoordinatorKeeper> keeper_;
  std::unique_ptr<SegmentServer> segment_server_;
  std::unique_ptr<RpcServer> rpc_server_;
  std::unique_ptr<MetricsEndpoint> metrics_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(ServerOptions options) {
  RF_ASSIGN_OR_RETURN(const StartupPlan plan, PlanStartup(options));
  auto server = std::make_unique<RunningServer>(std::move(options), plan);
  RF_RETURN_IF_ERROR(server->Listen(plan));
  return server;
}

}  // namespace rowfleet
