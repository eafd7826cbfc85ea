#include "server/rpc/routes.h"

#include "base/log.h"
#include "net/rpc/typed_call.h"
#include "net/services/health.h"
#include "net/services/reflection.h"
#include "net/wire/rows_codec.h"
#include "net/wire/table_codec.h"
#include "server/checkpoint/checkpoint_store.h"
#include "server/control/controller.h"
#include "server/metrics/readings.h"
#include "server/rpc/aggregate_service.h"
#include "server/rpc/barrier_service.h"
#include "server/rpc/checkpoint_service.h"
#include "server/rpc/graph_service.h"
#include "server/rpc/meet_service.h"
#include "server/rpc/peer_service.h"
#include "server/rpc/probe_service.h"
#include "server/rpc/rows_service.h"
#include "server/rpc/session_service.h"

namespace rowfleet {
namespace {

absl::StatusOr<std::vector<v1::TableList>> ListTables(const Shard& shard, const std::string& name) {
  std::vector<Shard::TablePtr> tables;
  if (name.empty()) {
    tables = shard.Tables();
  } else {
    RF_ASSIGN_OR_RETURN(tables.emplace_back(), shard.FindTable(name));
  }
  std::vector<v1::TableList> parts(tables.size());
  for (size_t i = 0; i < tables.size(); ++i) *parts[i].add_tables() = DescribeTable(*tables[i]);
  return parts;
}

absl::StatusOr<std::vector<v1::Policy>> GetPolicy(const Shard& shard, const std::string& name) {
  RF_ASSIGN_OR_RETURN(const Policy policy, shard.FindPolicy(CanonicalPolicyName(name)));
  return ToParts(policy);
}

absl::StatusOr<v1::ChangeReply> ChangeCatalogue(Controller& controller,
                                                const v1::ChangeRequest& request) {
  const ClientId client{request.client_id()};
  if (client != ClientId::kNone) RF_RETURN_IF_ERROR(controller.sessions().CheckLive(client));
  return controller.catalogue().Change(request);
}

absl::StatusOr<std::vector<v1::CheckpointList>> ListCheckpoints(
    Controller& controller, const v1::ListCheckpointsRequest& request) {
  std::vector<v1::CheckpointList> parts(1);
  const v1::DecisionsImage decisions = controller.publisher().decisions();
  if (decisions.has_restored()) *parts[0].mutable_restored() = decisions.restored();
  if (request.only_restored()) return parts;
  RF_ASSIGN_OR_RETURN(const CheckpointStore::Contents contents,
                      controller.catalogue().saver().List());
  const absl::Status damage = contents.DamageFrom(contents.last_number);
  if (!damage.ok()) LogWarning(damage.message());
  for (const SavedCheckpoint& saved : contents.readable)
    *parts.emplace_back().add_checkpoints() = saved.Info();
  return parts;
}

std::vector<v1::Readings> InParts(v1::Readings whole) {
  std::vector<v1::Readings> parts(whole.tables_size() / 256 + 1);
  for (int i = 0; i < whole.tables_size(); ++i) {
    *parts[i / 256].add_tables() = std::move(*whole.mutable_tables(i));
  }
  whole.clear_tables();
  parts.push_back(std::move(whole));
  return parts;
}

// New tables are judged once they have taken what they need, and the controller drops those that
// are refused. Only a primary is asked, so its backups have room for what it has accepted.
absl::Status StageIfRoom(ReplicaManager& manager, ServerStream& stream) {
  v1::Change change;
  RF_RETURN_IF_ERROR(ReadWhole(stream, change));
  RF_RETURN_IF_ERROR(ServeStage(manager, change));
  if (change.has_create_table() || change.has_restore()) {
    RF_RETURN_IF_ERROR(stream.Admit(Demand::kTable));
  }
  WriteParts(stream, v1::StageReply());
  return absl::OkStatus();
}

// Runs `handler` only on the controller, for clients of its generation. The reply waits until the
// membership is replicated, so that no client learns what a failover could undo.
template <typename Request, typename Reply, typename Function>
void AddControlRoute(Routes& routes, const ControllerHost& controller_host,
                     Method<Request, Reply> method, Function handler,
                     WorkKind kind = WorkKind::kControl) {
  using Result = std::invoke_result_t<Function, Controller&, const Request&>;
  const auto serve = [&controller_host, handler](const Request& request) -> Result {
    RF_ASSIGN_OR_RETURN(const std::shared_ptr<Controller> controller,
                        controller_host.Find(Generation{request.generation()}));
    Result result = handler(*controller, request);
    RF_RETURN_IF_ERROR(controller->sessions().ReplicateMembership());
    return result;
  };
  AddRoute(routes, method, serve, kind);
}

void AddControlRoutes(Routes& routes, ReplicaManager& manager,
                      const ControllerHost& controller_host) {
  AddSessionRoute(routes, manager, controller_host);
  AddBarrierRoutes(routes, controller_host);
  AddMeetRoute(routes, controller_host);
  AddControlRoute(routes, controller_host, methods::kCheckRole,
                  [](Controller& controller, const auto& request) {
                    return controller.sessions().CheckRole(request);
                  });
  AddControlRoute(routes, controller_host, methods::kDescribeJob,
                  [](Controller& controller, const auto& request) {
                    return controller.sessions().DescribeJob(ClientId{request.client_id()});
                  });
  AddControlRoute(routes, controller_host, methods::kListTables,
                  [](Controller& controller, const auto& request) {
                    return ListTables(controller.shard(), request.name());
                  });
  AddControlRoute(routes, controller_host, methods::kGetPolicy,
                  [](Controller& controller, const auto& request) {
                    return GetPolicy(controller.shard(), request.name());
                  });
  AddControlRoute(routes, controller_host, methods::kChangeCatalogue, ChangeCatalogue,
                  WorkKind::kCatalogue);
  AddControlRoute(routes, controller_host, methods::kListCheckpoints, ListCheckpoints,
                  WorkKind::kCatalogue);
  AddControlRoute(routes, controller_host, collective::kCheckGroup,
                  [](Controller& controller, const auto& request) {
                    return absl::StatusOr<v1::CheckGroupReply>(controller.rendezvous().CheckGroup(
                        request, controller.sessions().live_clients()));
                  });
}

}  // namespace

Routes MakeRoutes(ReplicaManager& manager, const ControllerHost& controller_host) {
  Routes routes;
  AddRowsRoute(routes, manager);
  AddRoute(
      routes, methods::kDescribe,
      [&](const v1::Greeting& greeting) { return manager.Describe(greeting); }, WorkKind::kShort);
  AddRoute(routes, methods::kDirect, [&](const v1::Directive& directive) {
    return absl::StatusOr<v1::ServerInfo>(manager.Direct(directive));
  });
  routes[methods::kStage.path] =
      Route::Blocking([&](ServerStream& stream) { return StageIfRoom(manager, stream); });
  AddRoute(routes, methods::kVerify,
           [&](const v1::VerifyRequest& request) { return ServeVerify(manager, request); });
  AddLinkRoute(routes, manager);
  routes[methods::kShareGraph.path] =
      Route::Blocking([&](ServerStream& stream) { return ServeShareGraph(manager, stream); });
  AddSaveShardRoute(routes, manager);
  AddProbeRoutes(routes, manager);
  AddAggregateRoute(routes, manager);
  if (manager.server().partition() == 0) AddControlRoutes(routes, manager, controller_host);
  AddRoute(routes, methods::kRead, [&](const v1::ReadingsRequest& /*request*/) {
    return absl::StatusOr<std::vector<v1::Readings>>(
        InParts(TakeReadings(manager, controller_host)));
  });
  AddHealthRoutes(routes, [&] { return IsInSync(manager.Info()); });
  AddReflectionRoutes(routes);
  return routes;
}

}  // namespace rowfleet
