#include "base/status.h"
#include "client/api/client_core.h"
#include "net/wire/features.h"
#include "rowfleet/client.h"

namespace rowfleet {
namespace {

Checkpoint ToCheckpoint(const v1::CheckpointInfo& info) {
  return {info.name(),
          info.number(),
          std::chrono::system_clock::time_point(Duration(info.saved_unix_ms())),
          {info.metadata().begin(), info.metadata().end()},
          {info.tables().begin(), info.tables().end()},
          info.partitions(),
          info.bytes(),
          info.automatic(),
          info.parent()};
}

bool IsText(std::string value) {
  std::erase_if(value, [](char c) { return c == '\n' || c == '\r' || c == '\t'; });
  return IsPrintable(value);
}

absl::StatusOr<Checkpoint> AskToSave(ClientCore& core, const SaveOptions& options) {
  v1::ChangeRequest request;
  v1::ChangeRequest::SaveCheckpoint& save = *request.mutable_save_checkpoint();
  if (!options.name.empty()) RF_RETURN_IF_ERROR(CheckName("checkpoint name", options.name));
  save.set_name(options.name);
  save.set_incremental(options.incremental);
  save.set_automatic(options.automatic);
  for (const auto& [key, value] : options.metadata) {
    RF_RETURN_IF_ERROR(CheckName("metadata key", key));
    if (!IsText(value)) return InvalidArgument("the metadata ", Quote(key), " is not UTF-8 text");
    (*save.mutable_metadata())[key] = value;
  }
  RF_RETURN_IF_ERROR(core.queue().Flush());
  RF_ASSIGN_OR_RETURN(const v1::ChangeReply reply, core.control().Change({request}));
  return ToCheckpoint(reply.checkpoint());
}

absl::StatusOr<Checkpoint> AskToRestore(ClientCore& core, const std::string& name,
                                        const std::vector<std::string>& tables) {
  RF_RETURN_IF_ERROR(CheckName("checkpoint name", name));
  v1::ChangeRequest request;
  request.set_restore_checkpoint(name);
  for (const std::string& table : tables) {
    RF_RETURN_IF_ERROR(CheckName("table name", table));
    request.add_restore_tables(table);
  }
  // An older controller would restore all tables.
  if (!tables.empty()) RF_RETURN_IF_ERROR(core.control().RequireFeature(kPartialRestore));
  RF_ASSIGN_OR_RETURN(const v1::ChangeReply reply,
                      Annotate(core.control().Change({request}), "restore ", Quote(name)));
  return ToCheckpoint(reply.checkpoint());
}

}  // namespace

absl::StatusOr<Checkpoint> Client::SaveCheckpoint(const SaveOptions& options) const {
  return Annotate(AskToSave(*core_, options), "save a checkpoint");
}

absl::StatusOr<Checkpoint> Client::RestoreCheckpoint(const std::string& name) const {
  return AskToRestore(*core_, name, {});
}

absl::StatusOr<Checkpoint> Client::RestoreTables(const std::string& checkpoint,
                                                 const std::vector<std::string>& tables) const {
  if (tables.empty()) return InvalidArgument("restore ", Quote(checkpoint), ": no table is named");
  return AskToRestore(*core_, checkpoint, tables);
}

absl::StatusOr<std::vector<Checkpoint>> Client::ListCheckpoints() const {
  RF_ASSIGN_OR_RETURN(const v1::CheckpointList list, core_->control().ListCheckpoints({}));
  std::vector<Checkpoint> checkpoints;
  for (const v1::CheckpointInfo& info : list.checkpoints())
    checkpoints.push_back(ToCheckpoint(info));
  return checkpoints;
}

absl::StatusOr<std::optional<Checkpoint>> Client::RestoredCheckpoint() const {
  v1::ListCheckpointsRequest request;
  request.set_only_restored(true);
  RF_ASSIGN_OR_RETURN(const v1::CheckpointList list, core_->control().ListCheckpoints(request));
  return list.has_restored() ? std::optional(ToCheckpoint(list.restored())) : std::nullopt;
}

}  // namespace rowfleet
