#include "server/graceful_stop.h"

#include "base/log.h"
#include "net/discovery/primary_resolver.h"
#include "net/host/host.h"
#include "net/rpc/fleet_channels.h"
#include "net/rpc/retry.h"

namespace rowfleet {
namespace {

// How long a stopping server waits for the view store, and then for the controller.
constexpr Duration kStopPatience = std::chrono::seconds(2);

// Goes on serving until the partition has been handed over, and returns whether it has.
bool AwaitSuccessor(const ReplicaManager& manager, ReplicatedLog& log) {
  const ServerContext& server = manager.server();
  const ServerOptions& options = server.options;
  if (options.handover_timeout == Duration(0)) return false;
  LogWarning("server ", options.server_id, " cannot hand partition ", server.partition(),
             " over yet, and serves on for up to ", FormatDuration(options.handover_timeout));
  const Time deadline = After(options.handover_timeout);
  // No copy can find a server whose name is gone, as it is once a whole fleet is being deleted.
  constexpr Duration kTimeToBeSure = std::chrono::seconds(10);
  const std::string& name = options.fleet.servers[options.server_id].host;
  Time last_named = Clock::now();
  while (Clock::now() < deadline && !server.shutdown.requested().IsSet() &&
         manager.Info().state() != v1::ServerInfo::STATE_LOST) {
    if (log.AwaitLeft(std::min(deadline, After(std::chrono::seconds(1))))) return true;
    if (!absl::IsNotFound(Resolve(name).status())) last_named = Clock::now();
    if (Clock::now() - last_named > kTimeToBeSure) {
      LogWarning("server ", options.server_id, " waits no longer, as its name ", Quote(name),
                 " is gone");
      break;
    }
  }
  return false;
}

absl::StatusOr<v1::CheckpointInfo> SaveLastCheckpoint(const ReplicaManager& manager,
                                                      const FleetConfig& fleet) {
  const ServerContext& server = manager.server();
  PrimaryResolver resolver(fleet, server.credentials);
  FleetChannels peers(fleet, server.credentials);
  // It names no generation, as a controller that is stopping too refuses those who do.
  v1::ChangeRequest request;
  request.set_request_id(RandomId());
  request.mutable_save_checkpoint()->set_automatic(true);
  for (Retry retry(kStopPatience);;) {
    const int controller = resolver.Find(0).server;
    WaitLimit limit = manager.Limit(kLongestChange);
    limit.watch = resolver.Watch(controller);
    const absl::StatusOr<v1::ChangeReply> reply =
        peers.Ask({controller}, methods::kChangeCatalogue, {request}, limit)[0];
    if (reply.ok()) return reply->checkpoint();
    if (!absl::IsUnavailable(reply.status())) return reply.status();
    RF_RETURN_IF_ERROR(resolver.NoteFailure(0));
    const std::optional<Time> next_try = retry.NextTry();
    if (!next_try || server.shutdown.requested().WaitUntil(*next_try)) return reply.status();
  }
}

}  // namespace

void PrepareToStop(ReplicaManager& manager, const FleetConfig& fleet) {
  const ReplicaManager::Assignment assignment = manager.assignment();
  if (!assignment.open || assignment.replica == nullptr) return;
  ReplicatedLog* const log = assignment.replica->log();
  if (log != nullptr && (log->Leave(After(kStopPatience)) || AwaitSuccessor(manager, *log))) return;

  const ServerOptions& options = manager.server().options;
  const v1::ServerInfo info = manager.Info();
  const size_t tables = assignment.replica->state().shard().Tables().size();
  if (tables == 0 || info.state() == v1::ServerInfo::STATE_LOST) return;
  manager.RefuseClients();
  // A backup that is still in the view saves too. Its primary may be stopping, and needs it to.
  const char* const why = info.state() == v1::ServerInfo::STATE_SERVING
                              ? "no other copy has taken its place"
                              : "its primary or the view store does not answer";
  const std::string loss = Cat("server ", options.server_id, " is stopping, and ", why, ": the ",
                               FormatBytes(info.shard_bytes()), " of partition ", info.partition(),
                               " in ", tables, tables == 1 ? " table" : " tables", " may be lost");
  if (options.checkpoint_dir.empty()) {
    LogWarning(loss, "; with a --checkpoint-dir it would save them first");
    return;
  }
  LogWarning(loss, ", so it saves a checkpoint first");
  const absl::StatusOr<v1::CheckpointInfo> saved = SaveLastCheckpoint(manager, fleet);
  if (saved.ok()) {
    LogInfo("the rows of server ", options.server_id, " are in the checkpoint ",
            Quote(saved->name()));
  } else {
    LogWarning("server ", options.server_id,
               " could not save a last checkpoint: ", saved.status().message());
  }
}

}  // namespace rowfleet
