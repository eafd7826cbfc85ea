#include "rowfleet/server.h"

#include "base/log.h"
#include "base/thread.h"
#include "net/shm/segment_exchange.h"
#include "server/graceful_stop.h"
#include "server/metrics/endpoint.h"
#include "server/metrics/exposition.h"
#include "server/metrics/readings.h"
#include "server/replica/key_expirer.h"
#include "server/replica/rejoin_notifier.h"
#include "server/replica/server_handshake.h"
#include "server/replication/view_store/coordinator_supervisor.h"
#include "server/rpc/routes.h"
#include "server/startup.h"

namespace rowfleet {
namespace {

// Server 0 calls only the servers of its own ip_config, so each of the others greets it once:
// otherwise one with another file, or another token, would wait for ever.
class HandshakeSender {
 public:
  explicit HandshakeSender(ReplicaManager& manager)
      : manager_(manager),
        peers_(manager.server().options.fleet, manager.server().credentials),
        thread_([this] { return Greet(); }) {}

 private:
  Duration Greet() {
    ServerContext& server = manager_.server();
    const absl::Status status = peers_
                                    .Ask({0}, methods::kDescribe, {MakeServerGreeting(server)},
                                         manager_.Limit(kDirectiveTimeout))[0]
                                    .status();
    if (absl::IsUnavailable(status)) {
      if (++tries_ == 5 && manager_.Info().generation() == 0) {
        LogWarning("waiting for the fleet: ", status.message());
      }
      return Duration(500);
    }
    if (!status.ok()) server.shutdown.Request(status);
    return kLongestWait;
  }

  ReplicaManager& manager_;
  FleetChannels peers_;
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
        dialled_(AsDialled(server_.options, plan)) {}

  // Ends every wait first, so that the data members can be destroyed in turn.
  ~RunningServer() override {
    Stop();
    manager_.Stop();
  }

  absl::Status Listen(const StartupPlan& plan) {
    RF_RETURN_IF_ERROR(manager_.LoadHandlersAndDevice());
    const ServerOptions& options = server_.options;
    const std::string& token = server_.credentials.token;
    auto segments = SegmentServer::Start(
        server_.incarnation, {token, options.mutual_tls}, [this](const SegmentId& id) {
          return PushRings::IsRing(id) ? server_.rings.Create(id) : manager_.FindSegment(id);
        });
    if (!segments.ok()) {
      LogWarning("clients on this host will pull over the network: ", segments.status().message());
    }
    segment_server_ = std::move(segments).value_or(nullptr);
    RF_ASSIGN_OR_RETURN(rpc_server_,
                        RpcServer::Start({plan.listen, plan.authenticator, options.client_timeout,
                                          Reserve::For(options.fleet), server_.pool.threads()},
                                         MakeRoutes(manager_, controller_host_)));
    RF_RETURN_IF_ERROR(Annotate(ServeMetrics(plan), "--metrics-port"));
    const bool has_backups = options.fleet.copies > 1;
    if (has_backups && options.server_id == 0 && options.coordinator.empty()) {
      RF_ASSIGN_OR_RETURN(
          coordinator_supervisor_,
          Annotate(CoordinatorSupervisor::Start(options, token), "cannot start the coordinator"));
    }
    LogInfo("server ", options.server_id, " of ", options.fleet.size(), " listens on ",
            plan.listen.front().ToString(), ", for ", plan.authenticator.Describe());
    if (has_backups && options.server_id % options.fleet.copies == 0)
      LogInfo(DescribeCopies(options));
    if (has_backups) rejoin_notifier_.emplace(manager_);
    key_expirer_.emplace(manager_);
    controller_host_.Start();
    if (options.server_id != 0) handshake_sender_.emplace(manager_);
    return absl::OkStatus();
  }

  absl::Status Wait() override { return server_.shutdown.Wait(); }
  void Stop() override {
    MutexLock lock(stop_mutex_);
    if (!server_.shutdown.requested().IsSet())
      LogExceptions("handing over", [this] { PrepareToStop(manager_, dialled_); });
    server_.shutdown.Request(absl::OkStatus());
  }

 private:
  absl::Status ServeMetrics(const StartupPlan& plan) {
    const int port = static_cast<int>(MetricsPortOf(server_.options));
    if (port == 0) return absl::OkStatus();
    std::vector<Address> listen = plan.listen;
    for (Address& address : listen) address.port = port;
    RF_ASSIGN_OR_RETURN(metrics_, MetricsEndpoint::Start(listen, plan.authenticator, [this] {
                          return FormatMetrics(manager_.Info(),
                                               TakeReadings(manager_, controller_host_));
                        }));
    LogInfo("server ", server_.options.server_id, " has its metrics at ",
            plan.authenticator.tls == nullptr ? "http://" : "https://", listen[0].ToString(),
            "/metrics");
    return absl::OkStatus();
  }

  ServerContext server_;
  const FleetConfig dialled_;
  Mutex stop_mutex_;  // Held while a call of Stop() hands over or saves.
  ReplicaManager manager_{server_, dialled_};
  ControllerHost controller_host_{manager_, dialled_};
  std::optional<HandshakeSender> handshake_sender_;
  std::optional<RejoinNotifier> rejoin_notifier_;
  std::optional<KeyExpirer> key_expirer_;
  std::unique_ptr<CoordinatorSupervisor> coordinator_supervisor_;
  std::unique_ptr<SegmentServer> segment_server_;
  std::unique_ptr<RpcServer> rpc_server_;
  std::unique_ptr<MetricsEndpoint> metrics_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(ServerOptions options) {
  RF_ASSIGN_OR_RETURN(const StartupPlan plan, PlanStartup(options));
  std::unique_ptr<RunningServer> server;
  RF_RETURN_IF_ERROR(CatchExceptions([&] {
    options.fleet = ChoosePlacement(options, plan.credentials);
    server = std::make_unique<RunningServer>(std::move(options), plan);
    return server->Listen(plan);
  }));
  return server;
}

}  // namespace rowfleet
