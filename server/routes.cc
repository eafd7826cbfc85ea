#include "server/routes.h"

#include "base/log.h"
#include "net/conversation.h"
#include "net/convert.h"
#include "net/messages.h"
#include "net/rows_codec.h"
#include "net/standard/health.h"
#include "net/standard/reflection.h"
#include "server/checkpoints/shard_save.h"
#include "server/checkpoints/shelf.h"
#include "server/groups/aggregate_service.h"
#include "server/leader.h"
#include "server/metrics/readings.h"
#include "server/peer_service.h"
#include "server/probe_service.h"
#include "server/rows_service.h"

namespace rowfleet {
namespace {

absl::Status ServeSession(Node& node, const Leadership& leadership, ServerStream& stream) {
  const std::optional<InFrame> frame = stream.Read();
  if (!frame) return absl::OkStatus();
  v1::SessionRequest first;
  RF_RETURN_IF_ERROR(MergePieces(frame->pieces, first));
  RF_RETURN_IF_ERROR(node.Describe(first.join().greeting()).status());
  RF_ASSIGN_OR_RETURN(const std::shared_ptr<Leader> leader,
                      leadership.Find(Generation{first.resume().generation()}));
  return leader->sessions().Serve(
      first, [&] { return leader->director().Welcome(); }, stream);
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

absl::StatusOr<v1::ChangeReply> ChangeCatalogue(Leader& leader, const v1::ChangeRequest& request) {
  const ClientId client{request.client_id()};
  if (client != ClientId::kNone) RF_RETURN_IF_ERROR(leader.sessions().CheckLive(client));
  return leader.catalogue().Change(request);
}

absl::StatusOr<std::vector<v1::CheckpointList>> ListCheckpoints(
    Leader& leader, const std::string& directory, const v1::ListCheckpointsRequest& request) {
  std::vector<v1::CheckpointList> parts(1);
  const v1::DecisionsImage decisions = leader.director().decisions();
  if (decisions.has_restored()) *parts[0].mutable_restored() = decisions.restored();
  if (request.only_restored()) return parts;
  RF_ASSIGN_OR_RETURN(const Shelf shelf, Shelf::At(directory));
  RF_ASSIGN_OR_RETURN(const Shelf::Contents contents, shelf.List());
  if (!contents.damage.ok()) LogWarning(contents.damage.message());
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

absl::Status ServeMeet(const Leadership& leadership, ServerStream& stream) {
  v1::MeetRequest request;
  RF_RETURN_IF_ERROR(ReadWhole(stream, request));
  RF_ASSIGN_OR_RETURN(const std::shared_ptr<Leader> leader,
                      leadership.Find(Generation{request.generation()}));
  RF_ASSIGN_OR_RETURN(const v1::MeetReply reply, leader->Meet(request, [&] {
    return stream.cancelled() ? absl::CancelledError("the caller is gone") : absl::OkStatus();
  }));
  WriteParts(stream, reply);
  return absl::OkStatus();
}

// Runs `handler` only on the leader, for clients of its generation.
template <typename Request, typename Function>
auto OnLeader(const Leadership& leadership, Function handler) {
  using Result = std::invoke_result_t<Function, Leader&, const Request&>;
  return [&leadership, handler](const Request& request) -> Result {
    RF_ASSIGN_OR_RETURN(const std::shared_ptr<Leader> leader,
                        leadership.Find(Generation{request.generation()}));
    Result result = handler(*leader, request);
    RF_RETURN_IF_ERROR(leader->sessions().Settle());
    return result;
  };
}

template <typename Request, typename Reply, typename Function>
void AddControlRoute(Routes& routes, const Leadership& leadership, Method<Request, Reply> method,
                     Function handler) {
  AddRoute(routes, method, OnLeader<Request>(leadership, handler));
}

void AddControlRoutes(Routes& routes, Node& node, const Leadership& leadership) {
  routes[methods::kSession.path] = [&](ServerStream& stream) {
    return ServeSession(node, leadership, stream);
  };
  const auto barrier = OnLeader<v1::BarrierRequest>(
      leadership,
      [](Leader& leader, const auto& request) { return leader.sessions().Barrier(request); });
  AddRoute(routes, methods::kBarrier, barrier);
  AddConversationRoute(routes, methods::kBarriers, barrier);
  AddControlRoute(routes, leadership, methods::kCheckRole, [](Leader& leader, const auto& request) {
    return leader.sessions().CheckRole(ClientId{request.client_id()});
  });
  AddControlRoute(routes, leadership, methods::kDescribeJob,
                  [](Leader& leader, const auto& request) {
                    return leader.sessions().DescribeJob(ClientId{request.client_id()});
                  });
  AddControlRoute(routes, leadership, methods::kListTables,
                  [](Leader& leader, const auto& request) {
                    return ListTables(leader.shard(), request.name());
                  });
  AddControlRoute(routes, leadership, methods::kGetPolicy, [](Leader& leader, const auto& request) {
    return GetPolicy(leader.shard(), request.name());
  });
  AddControlRoute(routes, leadership, methods::kChangeCatalogue, ChangeCatalogue);
  AddControlRoute(routes, leadership, methods::kListCheckpoints,
                  [&node](Leader& leader, const auto& request) {
                    return ListCheckpoints(leader, node.server().options.checkpoint_dir, request);
                  });
  routes[collective::kMeet.path] = [&](ServerStream& stream) {
    return ServeMeet(leadership, stream);
  };
  AddControlRoute(routes, leadership, collective::kCheckGroup,
                  [](Leader& leader, const auto& request) {
                    return absl::StatusOr<v1::CheckGroupReply>(
                        leader.meeting_place().CheckGroup(request, leader.sessions().roster()));
                  });
}

}  // namespace

Routes MakeRoutes(Node& node, const Leadership& leadership) {
  Routes routes;
  routes[kExchangePath] = [&](ServerStream& stream) { return ServeRows(node, stream); };
  AddRoute(routes, methods::kDescribe,
           [&](const v1::Greeting& greeting) { return node.Describe(greeting); });
  AddRoute(routes, methods::kDirect, [&](const v1::Directive& directive) {
    return absl::StatusOr<v1::ServerInfo>(node.Direct(directive));
  });
  AddRoute(routes, methods::kStage,
           [&](const v1::Change& change) -> absl::StatusOr<v1::StageReply> {
             RF_RETURN_IF_ERROR(ServeStage(node, change));
             return v1::StageReply();
           });
  AddRoute(routes, methods::kVerify,
           [&](const v1::VerifyRequest& request) { return ServeVerify(node, request); });
  routes[kLinkPath] = [&](ServerStream& stream) { return ServeLink(node, stream); };
  AddSaveShardRoute(routes, node);
  AddProbeRoutes(routes, node);
  AddAggregateRoute(routes, node);
  if (node.server().partition() == 0) AddControlRoutes(routes, node, leadership);
  AddRoute(routes, methods::kRead, [&](const v1::ReadingsRequest& /*request*/) {
    return absl::StatusOr<std::vector<v1::Readings>>(InParts(TakeReadings(node, leadership)));
  });
  AddHealthRoutes(routes, [&] { return IsInSync(node.Info()); });
  AddReflectionRoutes(routes);
  return routes;
}

}  // namespace rowfleet
