#include "server/control/checkpoint_saver.h"

#include "base/log.h"
#include "net/wire/table_codec.h"
#include "server/checkpoint/renumbering.h"
#include "server/control/shard_saves.h"

namespace rowfleet {
namespace {

absl::Status CheckSave(const v1::ChangeRequest::SaveCheckpoint& save) {
  constexpr size_t kMostBytes = 64 << 10;
  if (save.ByteSizeLong() > kMostBytes) {
    return InvalidArgument("the metadata has over ", FormatBytes(kMostBytes));
  }
  if (save.automatic() && !(save.name().empty() && save.metadata().empty())) {
    return InvalidArgument("an automatic checkpoint has no name and no metadata");
  }
  return save.name().empty() ? absl::OkStatus() : CheckpointStore::CheckNewName(save.name());
}

v1::Manifest BeginManifest(const ServerOptions& options, const v1::DecisionsImage& decisions,
                           const v1::ChangeRequest& request, int64_t number) {
  v1::Manifest manifest;
  manifest.set_number(number);
  manifest.set_partitions(options.fleet.partitions());
  manifest.set_lineage(decisions.has_restored() ? decisions.restored().lineage()
                                                : decisions.directive().generation());
  manifest.set_automatic(request.save_checkpoint().automatic());
  manifest.set_request_id(request.request_id());
  *manifest.mutable_metadata() = request.save_checkpoint().metadata();
  // With no timer, a program that saves its step expects to find that in the latest checkpoint.
  if (manifest.automatic() && options.checkpoint_every == Duration(0) &&
      !decisions.metadata().empty()) {
    (*manifest.mutable_metadata())[kNotLatestKey] = "true";
  }
  return manifest;
}

// The newest checkpoint with its chain, if that is the fleet's last save and all its files are
// there.
std::optional<SavedCheckpoint> FindPrevious(const CheckpointStore::Contents& contents,
                                            const v1::DecisionsImage& decisions, DiskThread& disk) {
  if (contents.readable.empty()) return std::nullopt;
  const SavedCheckpoint& newest = contents.readable.back();
  if (newest.xxh3 != decisions.last_save().manifest_xxh3() ||
      newest.manifest.number() != contents.last_number) {
    return std::nullopt;
  }
  absl::StatusOr<SavedCheckpoint> chain =
      disk.Run([folder = newest.folder](const Watch& progress) -> absl::StatusOr<SavedCheckpoint> {
        RF_ASSIGN_OR_RETURN(SavedCheckpoint saved, SavedCheckpoint::Load(folder));
        RF_RETURN_IF_ERROR(saved.CheckFiles(progress));
        return saved;
      });
  if (chain.ok()) return *std::move(chain);
  LogWarning("the next checkpoint will not build on the last: ", chain.status().message());
  return std::nullopt;
}

// A chain ends at a bounded length, or once its increments are as large as its first checkpoint.
bool MayExtend(const SavedCheckpoint& newest) {
  int increments = 0;
  uint64_t bytes = 0;
  const SavedCheckpoint* link = &newest;
  for (; link->parent != nullptr; link = link->parent.get()) {
    ++increments;
    bytes += link->Info().bytes();
  }
  return increments < kMostIncrements && bytes < link->Info().bytes();
}

v1::SaveShardRequest BeginShardRequest(const v1::DecisionsImage& decisions, uint64_t draft) {
  v1::SaveShardRequest request;
  request.set_generation(decisions.directive().generation());
  request.set_key(decisions.directive().key());
  request.set_draft(draft);
  request.set_previous(decisions.last_save().draft());
  return request;
}

v1::CheckpointInfo BriefInfo(v1::CheckpointInfo info) {
  info.clear_metadata();
  info.clear_tables();
  return info;
}

}  // namespace

absl::StatusOr<v1::ChangeReply> CheckpointSaver::Save(const v1::ChangeRequest& request) {
  // An automatic request waits this long for others, as when all servers are told to stop.
  constexpr Duration kTimeToGather(250);
  const Time arrived = Clock::now();
  RF_RETURN_IF_ERROR(CheckpointStore::At(options_.checkpoint_dir).status());
  RF_RETURN_IF_ERROR(CheckSave(request.save_checkpoint()));
  if (request.save_checkpoint().automatic())
    context_.server.shutdown.requested().WaitUntil(arrived + kTimeToGather);
  return TakeTurn(request, arrived);
}

absl::Status CheckpointSaver::SaveOnTime() {
  v1::ChangeRequest request;
  request.mutable_save_checkpoint()->set_automatic(true);
  return TakeTurn(request, Clock::now()).status();
}

absl::StatusOr<v1::ChangeReply> CheckpointSaver::TakeTurn(const v1::ChangeRequest& request,
                                                          Time arrived) {
  const bool automatic = request.save_checkpoint().automatic();
  MutexLock turn(turn_mutex_);
  if (automatic && automatic_began_ > arrived) return automatic_result_;
  const Time began = Clock::now();
  SetSavingSince(began);
  absl::StatusOr<v1::ChangeReply> reply = Attempt(request);
  SetSavingSince(std::nullopt);
  if (!reply.ok() && !absl::IsAlreadyExists(reply.status())) RecordFailure(reply.status());
  if (automatic) {
    automatic_began_ = began;
    automatic_result_ = reply;
  }
  return reply;
}

absl::StatusOr<v1::ChangeReply> CheckpointSaver::Attempt(const v1::ChangeRequest& request) {
  const Time began = Clock::now();
  const v1::ChangeRequest::SaveCheckpoint& save = request.save_checkpoint();
  // A checkpoint of no tables would hide a useful "latest".
  const auto is_pointless = [&] {
    return save.automatic() && context_.lease.shard().table_count() == 0;
  };
  if (is_pointless()) return v1::ChangeReply();
  RF_ASSIGN_OR_RETURN(const CheckpointStore store, CheckpointStore::At(options_.checkpoint_dir));
  DiskThread disk = MakeDiskThread(options_.checkpoint_timeout);
  RF_ASSIGN_OR_RETURN(const CheckpointStore::Contents contents,
                      disk.Run(std::bind_front(&CheckpointStore::List, store)));
  for (const SavedCheckpoint& saved : contents.readable) {
    if (request.request_id() != 0 && saved.manifest.request_id() == request.request_id())
      return RecordSuccess(saved, nullptr);
  }
  Draft draft{request, store, disk, publisher_.decisions()};
  draft.manifest = BeginManifest(options_, draft.decisions, request, contents.last_number + 1);
  if (save.automatic() || save.incremental())
    draft.previous = FindPrevious(contents, draft.decisions, disk);
  if (save.automatic() && draft.previous && IsUnchanged(draft))
    return RecordSuccess(*draft.previous, nullptr);

  const absl::StatusOr<SavedCheckpoint> saved = Write(
      draft, save.name().empty() ? CheckpointStore::NameFor(draft.manifest.number()) : save.name());
  if (!saved.ok()) {
    // The error need not wait for a slow removal, and the next save removes whatever is left.
    if (disk.Await().ok() || context_.IsOver()) {
      MakeDiskThread(std::min(options_.checkpoint_timeout, kDirectiveTimeout))
          .Run([store, id = draft.id](const Watch& /*progress*/) {
            store.DropDraft(id);
            return absl::OkStatus();
          })
          .IgnoreError();
    }
    if (is_pointless()) return v1::ChangeReply();
    return saved.status();
  }
  const v1::CheckpointInfo info = saved->Info();
  LogInfo("saved ", Quote(saved->folder), ", ", FormatBytes(info.bytes()),
          info.parent().empty() ? "" : Cat(" on top of ", Quote(info.parent())), " in ",
          FormatDuration(std::chrono::ceil<Duration>(Clock::now() - began)));
  v1::DecisionsImage::LastSave last_save;
  last_save.set_draft(draft.id);
  last_save.set_manifest_xxh3(saved->xxh3);
  last_save.set_committed_change(draft.committed_change);
  RF_ASSIGN_OR_RETURN(v1::ChangeReply reply, RecordSuccess(*saved, &last_save));
  if (const int count = options_.keep_checkpoints; count > 0) {
    const absl::Status pruned =
        disk.Run(std::bind_front(&CheckpointStore::Prune, store, saved->manifest, count));
    if (!pruned.ok()) LogWarning("cannot remove old checkpoints: ", pruned.message());
  }
  return reply;
}

bool CheckpointSaver::IsUnchanged(const Draft& draft) {
  const v1::DecisionsImage& decisions = draft.decisions;
  if (decisions.directive().committed_change() != decisions.last_save().committed_change())
    return false;
  v1::SaveShardRequest request = BeginShardRequest(decisions, draft.id);
  request.set_only_compare(true);
  return std::ranges::all_of(peers_.Ask(publisher_.Primaries(), methods::kSaveSnapshot, {request},
                                        context_.Limit(kDirectiveTimeout)),
                             [](const auto& reply) { return reply.ok() && reply->unchanged(); });
}

absl::StatusOr<SavedCheckpoint> CheckpointSaver::Write(Draft& draft, const std::string& name) {
  const CheckpointStore& store = draft.store;
  const uint64_t id = draft.id;
  RF_RETURN_IF_ERROR(draft.disk.Run([store, id, name](const Watch& progress) {
    if (store.Has(name)) return AlreadyExists("there is a checkpoint ", Quote(name), " already");
    return store.BeginDraft(id, progress);
  }));
  RF_RETURN_IF_ERROR(SaveShards(draft));
  const auto write_manifest = [folder = store.DraftFolder(id), manifest = draft.manifest,
                               policies = draft.policies, parent = draft.previous,
                               graph = options_.graph](const Watch& progress) {
    RF_RETURN_IF_ERROR(DiskFault(WritePartitioningRecord(folder, graph)));
    return WriteManifest(folder, manifest, policies, parent ? &*parent : nullptr, progress);
  };
  RF_RETURN_IF_ERROR(draft.disk.Run(write_manifest));
  // Under a new controller the tables might have changed before some were saved.
  RF_RETURN_IF_ERROR(context_.lease.Confirm(context_.Limit(kLongestWait)));
  return draft.disk.Run(
      [store, id, name](const Watch& /*progress*/) { return store.Publish(id, name); });
}

// Gives whether all the servers could restore an incremental checkpoint.
absl::StatusOr<bool> CheckpointSaver::CheckServersForDraft(const Draft& draft) {
  v1::SaveShardRequest request = BeginShardRequest(draft.decisions, draft.id);
  request.set_only_check(true);
  // Backups check the directory too, as they will save after a failover, and read at a restore. A
  // server that is down is skipped.
  bool all_read_increments = true;
  for (const auto& reply : peers_.Ask(peers_.All(), methods::kSaveShard, {request},
                                      context_.Limit(kDirectiveTimeout))) {
    if (absl::IsUnavailable(reply.status())) continue;
    RF_RETURN_IF_ERROR(reply.status());
    all_read_increments &= reply->newest_format() >= kIncrementalFormat;
  }
  return all_read_increments;
}

// Has every primary write its files, and fills in the draft. Afterwards `draft.previous` is set
// only if some file builds on it.
absl::Status CheckpointSaver::SaveShards(Draft& draft) {
  const v1::ChangeRequest::SaveCheckpoint& save = draft.request.save_checkpoint();
  RF_ASSIGN_OR_RETURN(const bool all_read_increments, CheckServersForDraft(draft));
  v1::SaveShardRequest request = BeginShardRequest(draft.decisions, draft.id);
  request.set_incremental(
      (save.incremental() || (save.automatic() && options_.checkpoint_incremental)) &&
      all_read_increments && draft.previous && MayExtend(*draft.previous));
  v1::Manifest& manifest = draft.manifest;
  std::optional<ShardSaves> saves;
  RF_RETURN_IF_ERROR(hold_catalogue_([&] {
    const Shard& shard = context_.lease.shard();
    for (const Shard::TablePtr& table : shard.Tables()) {
      v1::Manifest::SavedTable& saved = *manifest.add_tables();
      *saved.mutable_spec() = ToProto(table->spec);
      *saved.mutable_outline() = ToOutline(table->policy);
    }
    if (save.automatic() && manifest.tables().empty()) return Unavailable("there are no tables");
    draft.policies = shard.Policies();
    draft.committed_change = publisher_.decisions().directive().committed_change();
    manifest.set_saved_unix_ms(UnixMillis());
    return saves.emplace(context_, publisher_, request).AwaitSnapshots();
  }));
  if (!saves) return Internal("the shards were not saved");
  RF_ASSIGN_OR_RETURN(const std::vector<v1::SavedShard> shards, saves->AwaitFiles());
  bool needs_parent = false;
  for (const v1::SavedShard& shard : shards) {
    if (shard.files_size() != manifest.tables_size()) return Unavailable("the tables have changed");
    for (int index = 0; index < shard.files_size(); ++index) {
      *manifest.mutable_tables(index)->add_parts() = shard.files(index);
      needs_parent |= shard.files(index).incremental();
    }
  }
  if (!needs_parent) draft.previous.reset();
  return absl::OkStatus();
}

absl::StatusOr<v1::ChangeReply> CheckpointSaver::RecordSuccess(
    const SavedCheckpoint& saved, const v1::DecisionsImage::LastSave* last_save) {
  v1::ChangeReply reply;
  *reply.mutable_checkpoint() = saved.Info();
  RF_RETURN_IF_ERROR(publisher_.Decide([&](v1::DecisionsImage& decisions) {
    v1::SaveRecord& record = *decisions.mutable_saves();
    record.set_succeeded_unix_ms(UnixMillis());
    record.clear_failures_in_a_row();
    record.clear_last_error();
    if (last_save != nullptr) {
      *decisions.mutable_last_save() = *last_save;
    } else if (saved.manifest.number() <= record.last().number()) {
      return;
    }
    *record.mutable_last() = BriefInfo(reply.checkpoint());
    if (!saved.manifest.automatic()) *decisions.mutable_metadata() = saved.manifest.metadata();
  }));
  return reply;
}

void CheckpointSaver::RecordFailure(const absl::Status& status) {
  if (context_.IsOver()) return;
  const auto count = [&](v1::DecisionsImage& decisions) {
    v1::SaveRecord& record = *decisions.mutable_saves();
    record.set_failures(record.failures() + 1);
    record.set_failures_in_a_row(record.failures_in_a_row() + 1);
    const std::string message = MessageOf(status);
    record.set_last_error(IsPrintable(message) ? message : Quote(message));
  };
  publisher_.Decide(count).IgnoreError();
}

absl::Status CheckpointSaver::WithCheckpoint(
    const std::string& name, const std::function<absl::Status(const SavedCheckpoint&)>& use) {
  RF_ASSIGN_OR_RETURN(const CheckpointStore store, CheckpointStore::At(options_.checkpoint_dir));
  const auto find = [store, name](const Watch& progress) -> absl::StatusOr<SavedCheckpoint> {
    RF_ASSIGN_OR_RETURN(SavedCheckpoint saved, store.Find(name, progress));
    RF_RETURN_IF_ERROR(saved.CheckFiles(progress));
    return saved;
  };
  MutexLock turn(turn_mutex_);
  RF_ASSIGN_OR_RETURN(const SavedCheckpoint saved,
                      MakeDiskThread(options_.checkpoint_timeout).Run(find));
  return use(saved);
}

absl::StatusOr<CheckpointStore::Contents> CheckpointSaver::List() const {
  RF_ASSIGN_OR_RETURN(const CheckpointStore store, CheckpointStore::At(options_.checkpoint_dir));
  return MakeDiskThread(options_.checkpoint_timeout)
      .Run(std::bind_front(&CheckpointStore::List, store));
}

v1::Readings::Checkpoints CheckpointSaver::Read() const {
  v1::Readings::Checkpoints readings;
  v1::SaveRecord& record = *readings.mutable_record();
  publisher_.Inspect([&](const v1::DecisionsImage& decisions) {
    record = decisions.saves();
    if (!record.has_last() && decisions.has_restored())
      *record.mutable_last() = BriefInfo(decisions.restored());
  });
  if (record.has_last()) {
    const Duration age(UnixMillis() - record.last().saved_unix_ms());
    readings.set_age_seconds(std::max(ToSeconds(age), 0.0));
  }
  MutexLock lock(mutex_);
  if (saving_since_) readings.set_saving_seconds(ToSeconds(Clock::now() - *saving_since_));
  return readings;
}

void CheckpointSaver::SetSavingSince(std::optional<Time> since) {
  MutexLock lock(mutex_);
  saving_since_ = since;
}

DiskThread CheckpointSaver::MakeDiskThread(Duration timeout) const {
  return {options_.checkpoint_dir, timeout,
          [limit = context_.Limit(kLongestWait)] { return limit.Check(); }};
}

}  // namespace rowfleet
