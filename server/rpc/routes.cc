#include "server/rpc/routes.h"

#include "base/log.h"
#include "net/rpc/persistent_call.h"
#include "net/rpc/typed_call.h"
#include "net/services/health.h"
#include "net/services/reflection.h"
#include "net/wire/rows_codec.h"
#include "net/wire/table_codec.h"
#include "server/checkpoint/checkpoint_store.h"
#include "server/control/controller.h"
#include "server/metrics/readings.h"
#include "server/rpc/aggregate_service.h"
#include "server/rpc/checkpoint_service.h"
#include "server/rpc/graph_service.h"
#include "server/rpc/peer_service.h"
#include "server/rpc/probe_service.h"
#include "server/rpc/rows_service.h"

namespace rowfleet {
namespace {

absl::Status ServeSession(ReplicaManager& manager, const ControllerHost& controller_host,
                          ServerStream& stream) {
  const std::optional<InFrame> frame = stream.Read();
  if (!frame) return absl::OkStatus();
  v1::SessionRequest first;
  RF_RETURN_IF_ERROR(MergePieces(frame->pieces, first));
  if (first.has_resume()) {
    // Any other code would make the client give its session up.
    const absl::Status room = stream.Admit(Demand::kReturningClient);
    if (!room.ok()) return Unavailable(room.message());
  } else {
    RF_RETURN_IF_ERROR(stream.Admit(Demand::kNewClient));
  }
  RF_RETURN_IF_ERROR(manager.Describe(first.join().greeting()).status());
  RF_ASSIGN_OR_RETURN(const std::shared_ptr<Controller> controller,
                      controller_host.Find(Generation{first.resume().generation()}));
  return controller->sessions().Serve(
      first, [&] { return controller->publisher().SessionInfo(); }, stream);
}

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

absl::Status ServeMeet(const ControllerHost& controller_host, ServerStream& stream) {
  v1::MeetRequest request;
  RF_RETURN_IF_ERROR(ReadWhole(stream, request));
  RF_ASSIGN_OR_RETURN(const std::shared_ptr<Controller> controller,
                      controller_host.Find(Generation{request.generation()}));
  RF_ASSIGN_OR_RETURN(const v1::MeetReply reply, controller->Meet(request, [&] {
    return stream.cancelled() ? absl::CancelledError("the caller is gone") : absl::OkStatus();
  }));
  WriteParts(stream, reply);
  return absl::OkStatus();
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
template <typename Request, typename Function>
auto OnController(const ControllerHost& controller_host, Function handler) {
  using Result = std::invoke_result_t<Function, Controller&, const Request&>;
  return [&controller_host, handler](const Request& request) -> Result {
    RF_ASSIGN_OR_RETURN(const std::shared_ptr<Controller> controller,
                        controller_host.Find(Generation{request.generation()}));
    Result result = handler(*controller, request);
    RF_RETURN_IF_ERROR(controller->sessions().ReplicateMembership());
    return result;
  };
}

template <typename Request, typename Reply, typename Function>
void AddControlRoute(Routes& routes, const ControllerHost& controller_host,
                     Method<Request, Reply> method, Function handler) {
  AddRoute(routes, method, OnController<Request>(controller_host, handler));
}

void AddControlRoutes(Routes& routes, ReplicaManager& manager,
                      const ControllerHost& controller_host) {
  routes[methods::kSession.path] = [&](ServerStream& stream) {
    return ServeSession(manager, controller_host, stream);
  };
  const auto barrier = OnController<v1::BarrierRequest>(
      controller_host, [](Controller& controller, const auto& request) {
        return controller.sessions().Barrier(request);
      });
  AddRoute(routes, methods::kBarrier, barrier);
  AddPersistentCallRoute(routes, methods::kBarriers, barrier);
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
  AddControlRoute(routes, controller_host, methods::kChangeCatalogue, ChangeCatalogue);
  AddControlRoute(routes, controller_host, methods::kListCheckpoints, ListCheckpoints);
  routes[collective::kMeet.path] = [&](ServerStream& stream) {
    return ServeMeet(controller_host, stream);
  };
  AddControlRoute(routes, controller_host, collective::kCheckGroup,
                  [](Controller& controller, const auto& request) {
                    return absl::StatusOr<v1::CheckGroupReply>(controller.rendezvous().CheckGroup(
                        request, controller.sessions().live_clients()));
                  });
}

}  // namespace

Routes MakeRoutes(ReplicaManager& manager, const ControllerHost& controller_host) {
  Routes routes;
  routes[kExchangePath] = [&](ServerStream& stream) { return ServeRows(manager, stream); };
  AddRoute(routes, methods::kDescribe,
           [&](const v1::Greeting& greeting) { return manager.Describe(greeting); });
  AddRoute(routes, methods::kDirect, [&](const v1::Directive& directive) {
    return absl::StatusOr<v1::ServerInfo>(manager.Direct(directive));
  });
  routes[methods::kStage.path] = [&](ServerStream& stream) { return StageIfRoom(manager, stream); };
  AddRoute(routes, methods::kVerify,
           [&](const v1::VerifyRequest& request) { return ServeVerify(manager, request); });
  routes[kLinkPath] = [&](ServerStream& stream) { return ServeLink(manager, stream); };
  routes[methods::kShareGraph.path] = [&](ServerStream& stream) {
    return ServeShareGraph(manager, stream);
  };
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
