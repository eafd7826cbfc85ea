#include "server/rpc/checkpoint_service.h"

#include "server/checkpoint/checkpoint_store.h"
#include "server/checkpoint/shard_writer.h"

namespace rowfleet {
namespace {

absl::StatusOr<v1::SavedShard> ServeSaveShard(ReplicaManager& manager,
                                              const v1::SaveShardRequest& request,
                                              const WaitLimit& limit) {
  const GenerationKey generation_key = manager.assignment().generation_key;
  if (generation_key.key == 0) return Unavailable("it has restarted");
  if (Generation{request.generation()} != generation_key.generation ||
      request.key() != generation_key.key) {
    return FailedPrecondition("only its own fleet's controller saves shards");
  }
  const std::string& directory = manager.server().options.checkpoint_dir;
  RF_ASSIGN_OR_RETURN(const CheckpointStore store, CheckpointStore::At(directory));
  const std::string folder = store.DraftFolder(request.draft());
  if (access(folder.c_str(), W_OK) != 0) {
    return DiskFault(
        ErrnoError("its --checkpoint-dir must be storage that all servers share, and it cannot "
                   "write to the controller's ",
                   Quote(folder)));
  }
  if (request.only_check()) return v1::SavedShard();
  RF_ASSIGN_OR_RETURN(const PrimaryLease lease, manager.AwaitPrimaryLease(limit));
  ShardWriter writer(folder, manager.server().partition());
  RF_RETURN_IF_ERROR(lease.replica->WithWritesPaused(
      lease.id, limit, [&](const Watch& watch) { return writer.Write(lease.shard(), watch); }));
  return writer.Finish();  // Pushes go on while this waits for the disk.
}

}  // namespace

void AddSaveShardRoute(Routes& routes, ReplicaManager& manager) {
  routes[methods::kSaveShard.path] = [&manager](ServerStream& stream) {
    v1::SaveShardRequest request;
    RF_RETURN_IF_ERROR(ReadWhole(stream, request));
    WaitLimit limit = manager.Limit(kLongestChange);
    limit.watch = [&] {
      return stream.cancelled() ? Unavailable("the controller is gone") : absl::OkStatus();
    };
    RF_ASSIGN_OR_RETURN(const v1::SavedShard saved, ServeSaveShard(manager, request, limit));
    WriteParts(stream, saved);
    return absl::OkStatus();
  };
}

}  // namespace rowfleet
