#include "server/rpc/checkpoint_service.h"

#include <unistd.h>

#include "server/checkpoint/checkpoint_store.h"
#include "server/checkpoint/shard_writer.h"

namespace rowfleet {
namespace {

absl::StatusOr<v1::SavedShard> CheckDraftIsShared(const ServerOptions& options,
                                                  const std::string& folder,
                                                  const WaitLimit& limit) {
  DiskThread disk(options.checkpoint_dir, options.checkpoint_timeout,
                  [&] { return limit.Check(); });
  const absl::Status status = disk.Run([folder](const Watch& /*progress*/) {
    if (access(folder.c_str(), W_OK) == 0) return absl::OkStatus();
    return DiskFault(
        ErrnoError("its --checkpoint-dir must be storage that all servers share, and it cannot "
                   "write to the controller's ",
                   Quote(folder)));
  });
  // A server with a stalled disk counts as down, so that it fails the save only if it is a primary.
  if (!disk.Await().ok()) return Unavailable(status.message());
  RF_RETURN_IF_ERROR(status);
  v1::SavedShard reply;
  reply.set_newest_format(kNewestCheckpointFormat);
  return reply;
}

absl::StatusOr<v1::SavedShard> SaveOwnShard(ReplicaManager& manager,
                                            const v1::SaveShardRequest& request,
                                            const WaitLimit& limit,
                                            const std::function<void()>& on_snapshot) {
  const GenerationKey generation_key = manager.assignment().generation_key;
  if (generation_key.key == 0) return Unavailable("it has restarted");
  if (Generation{request.generation()} != generation_key.generation ||
      request.key() != generation_key.key) {
    return FailedPrecondition("only its own fleet's controller saves shards");
  }
  const ServerOptions& options = manager.server().options;
  RF_ASSIGN_OR_RETURN(const CheckpointStore store, CheckpointStore::At(options.checkpoint_dir));
  const std::string folder = store.DraftFolder(request.draft());
  if (request.only_check()) return CheckDraftIsShared(options, folder, limit);

  // A snapshot is a linearizable read, so it has every push that was acknowledged before it.
  RF_ASSIGN_OR_RETURN(const PrimaryLease lease, manager.AwaitPrimaryLease(limit));
  const SnapshotId previous{request.previous()};
  if (request.only_compare()) {
    v1::SavedShard reply;
    reply.set_unchanged(IsUnchangedSince(lease.shard(), previous));
    RF_RETURN_IF_ERROR(lease.Confirm(limit));
    return reply;
  }
  const Watch watch = [&] {
    return lease.replica->IsOver(lease.id) ? Unavailable("the primary has been replaced")
                                           : limit.Check();
  };
  ShardWriter writer(lease.shard(), {SnapshotId{request.draft()}, previous, request.incremental()},
                     manager.server(), watch);
  RF_RETURN_IF_ERROR(lease.Confirm(limit));
  on_snapshot();
  absl::StatusOr<v1::SavedShard> saved = writer.Write(folder);
  RF_RETURN_IF_ERROR(lease.replica->StepDownOnDeviceFault(saved.status()));
  return saved;
}

absl::Status ServeSaveShard(ReplicaManager& manager, ServerStream& stream,
                            const std::function<void()>& on_snapshot) {
  v1::SaveShardRequest request;
  RF_RETURN_IF_ERROR(ReadWhole(stream, request));
  WaitLimit limit = manager.Limit(kLongestChange);
  limit.watch = [&] {
    return stream.cancelled() ? Unavailable("the controller is gone") : absl::OkStatus();
  };
  RF_ASSIGN_OR_RETURN(const v1::SavedShard saved,
                      SaveOwnShard(manager, request, limit, on_snapshot));
  WriteParts(stream, saved);
  return absl::OkStatus();
}

}  // namespace

void AddSaveShardRoute(Routes& routes, ReplicaManager& manager) {
  routes[methods::kSaveShard.path] = Route::Blocking(
      [&manager](ServerStream& stream) { return ServeSaveShard(manager, stream, [] {}); });
  routes[methods::kSaveSnapshot.path] = Route::Blocking([&manager](ServerStream& stream) {
    return ServeSaveShard(manager, stream, [&] {
      v1::SavedShard early;
      early.set_snapshot_taken(true);
      WriteParts(stream, early);
    });
  });
}

}  // namespace rowfleet
