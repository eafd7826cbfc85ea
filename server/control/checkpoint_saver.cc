#include "server/control/checkpoint_saver.h"

#include "base/log.h"
#include "net/wire/table_codec.h"
#include "server/checkpoint/checkpoint_store.h"

namespace rowfleet {
namespace {

absl::Status CheckSave(const v1::ChangeRequest::SaveCheckpoint& save) {
  constexpr size_t kMostBytes = 64 << 10;
  if (save.ByteSizeLong() > kMostBytes) {
    return InvalidArgument("the metadata has over ", FormatBytes(kMostBytes));
  }
  return save.name().empty() ? absl::OkStatus() : CheckpointStore::CheckNewName(save.name());
}

// Has every primary write its files, and then adds the tables to `manifest`.
absl::Status SaveShards(const ControllerContext& context, ClusterStatePublisher& publisher,
                        FleetChannels& peers, uint64_t draft, v1::Manifest& manifest) {
  const v1::Directive directive = publisher.decisions().directive();
  v1::SaveShardRequest request;
  request.set_generation(directive.generation());
  request.set_key(directive.key());
  request.set_draft(draft);
  request.set_only_check(true);
  // Backups check the directory too, as they will save after a failover, and read at a restore. A
  // server that is down is skipped.
  for (const auto& reply :
       peers.Ask(peers.All(), methods::kSaveShard, {request}, context.Limit(kDirectiveTimeout))) {
    if (!absl::IsUnavailable(reply.status())) RF_RETURN_IF_ERROR(reply.status());
  }
  request.set_only_check(false);
  RF_ASSIGN_OR_RETURN(const std::vector<v1::SavedShard> shards,
                      publisher.SaveShards(peers, request));
  const std::vector<Shard::TablePtr> tables = context.lease.shard().Tables();
  for (int index = 0; index < std::ssize(tables); ++index) {
    v1::Manifest::SavedTable& saved = *manifest.add_tables();
    *saved.mutable_spec() = ToProto(tables[index]->spec);
    *saved.mutable_outline() = ToOutline(tables[index]->policy);
    for (const v1::SavedShard& shard : shards) {
      if (shard.files_size() != std::ssize(tables)) return Unavailable("the tables have changed");
      *saved.add_parts() = shard.files(index);
    }
  }
  return absl::OkStatus();
}

absl::Status FillDraft(const ControllerContext& context, ClusterStatePublisher& publisher,
                       FleetChannels& peers, const CheckpointStore& store, uint64_t draft,
                       v1::Manifest manifest) {
  const std::vector<Policy> policies = context.lease.shard().Policies();
  RF_RETURN_IF_ERROR(SaveShards(context, publisher, peers, draft, manifest));
  RF_RETURN_IF_ERROR(WriteManifest(store.DraftFolder(draft), std::move(manifest), policies));
  // Under a new controller the tables might have changed before some were saved.
  return context.lease.Confirm(context.Limit(kLongestWait));
}

v1::Manifest BeginManifest(const ControllerContext& context, const v1::DecisionsImage& decisions,
                           const v1::ChangeRequest* request, int64_t number) {
  v1::Manifest manifest;
  manifest.set_number(number);
  manifest.set_saved_unix_ms(
      std::chrono::floor<Duration>(std::chrono::system_clock::now().time_since_epoch()).count());
  manifest.set_partitions(context.fleet.partitions());
  manifest.set_lineage(decisions.has_restored() ? decisions.restored().lineage()
                                                : decisions.directive().generation());
  manifest.set_automatic(request == nullptr);
  if (request != nullptr) manifest.set_request_id(request->request_id());
  *manifest.mutable_metadata() =
      request != nullptr ? request->save_checkpoint().metadata() : decisions.metadata();
  return manifest;
}

}  // namespace

absl::StatusOr<v1::CheckpointInfo> SaveCheckpoint(const ControllerContext& context,
                                                  ClusterStatePublisher& publisher,
                                                  FleetChannels& peers,
                                                  const v1::ChangeRequest* request) {
  const ServerOptions& options = context.server.options;
  RF_ASSIGN_OR_RETURN(const CheckpointStore store, CheckpointStore::At(options.checkpoint_dir));
  RF_ASSIGN_OR_RETURN(const CheckpointStore::Contents contents, store.List());
  v1::Manifest manifest =
      BeginManifest(context, publisher.decisions(), request, contents.last_number + 1);
  for (const SavedCheckpoint& saved : contents.readable) {
    if (manifest.request_id() != 0 && saved.manifest.request_id() == manifest.request_id())
      return saved.Info();
  }
  std::string name = CheckpointStore::NameFor(manifest.number());
  if (request != nullptr) {
    RF_RETURN_IF_ERROR(CheckSave(request->save_checkpoint()));
    if (!request->save_checkpoint().name().empty()) name = request->save_checkpoint().name();
  }
  if (store.Has(name)) return AlreadyExists("there is a checkpoint ", Quote(name), " already");

  const Time began = Clock::now();
  const uint64_t draft = RandomId();
  RF_RETURN_IF_ERROR(store.BeginDraft(draft));
  absl::Status status = FillDraft(context, publisher, peers, store, draft, std::move(manifest));
  if (status.ok()) status = store.Publish(draft, name);
  if (!status.ok()) {
    store.DropDraft(draft);
    return status;
  }
  RF_ASSIGN_OR_RETURN(const SavedCheckpoint saved, store.Find(name));
  LogInfo("saved ", Quote(saved.folder), ", ", FormatBytes(saved.Info().bytes()), " in ",
          FormatDuration(std::chrono::ceil<Duration>(Clock::now() - began)));
  if (options.keep_checkpoints > 0) store.Prune(saved.manifest, options.keep_checkpoints);
  return saved.Info();
}

}  // namespace rowfleet
