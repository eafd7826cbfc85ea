// CheckpointSaver is the controller's part in saving checkpoints, and its one way to the checkpoint
// directory. It makes a draft, has every primary write its files there, adds the manifest, and
// publishes the draft under its name.
//
// Threads: any thread may call it. Saves and restores take turns, under `turn_mutex_`. Every call
// on the directory is made on a DiskThread.
//
// Invariants: a save holds changes of the catalogue back only while the primaries take their
// snapshots, and never while it waits for a disk. An incremental checkpoint builds on the newest in
// the directory, and only if this generation saved that one and its chain is all there.
#pragma once

#include <functional>
#include <optional>

#include "rowfleet/v1/monitor.pb.h"
#include "server/checkpoint/checkpoint_store.h"
#include "server/checkpoint/disk_thread.h"
#include "server/control/cluster_state_publisher.h"

namespace rowfleet {

class CheckpointSaver {
 public:
  // Runs `work` while every partition knows the current catalogue, and that cannot change.
  using HoldCatalogue = std::function<absl::Status(const std::function<absl::Status()>& work)>;

  // `context` and `publisher` must outlive this object.
  CheckpointSaver(const ControllerContext& context, ClusterStatePublisher& publisher,
                  HoldCatalogue hold_catalogue)
      : context_(context),
        publisher_(publisher),
        hold_catalogue_(std::move(hold_catalogue)),
        peers_(context.fleet, context.server.credentials) {}

  // Serves a request that has `save_checkpoint`.
  absl::StatusOr<v1::ChangeReply> Save(const v1::ChangeRequest& request);

  absl::Status SaveOnTime();

  // Finds a checkpoint and checks that its files are there. It is not pruned while `use` runs.
  absl::Status WithCheckpoint(const std::string& name,
                              const std::function<absl::Status(const SavedCheckpoint&)>& use);

  absl::StatusOr<CheckpointStore::Contents> List() const;

  // It waits for no save and no disk.
  v1::Readings::Checkpoints Read() const;

 private:
  // One save on its way.
  struct Draft {
    const v1::ChangeRequest& request;
    CheckpointStore store;
    DiskThread& disk;
    v1::DecisionsImage decisions;
    std::optional<SavedCheckpoint> previous = {};  // Set if it could be this one's parent.
    uint64_t id = RandomId();
    uint64_t committed_change = 0;
    v1::Manifest manifest = {};
    std::vector<Policy> policies = {};
  };

  // Saves, unless an automatic save has begun since `arrived` and `request` is automatic too.
  absl::StatusOr<v1::ChangeReply> TakeTurn(const v1::ChangeRequest& request, Time arrived);
  absl::StatusOr<v1::ChangeReply> Attempt(const v1::ChangeRequest& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(turn_mutex_);
  bool IsUnchanged(const Draft& draft) ABSL_EXCLUSIVE_LOCKS_REQUIRED(turn_mutex_);
  absl::StatusOr<bool> CheckServersForDraft(const Draft& draft)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(turn_mutex_);
  absl::Status SaveShards(Draft& draft) ABSL_EXCLUSIVE_LOCKS_REQUIRED(turn_mutex_);
  absl::StatusOr<SavedCheckpoint> Write(Draft& draft, const std::string& name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(turn_mutex_);

  // `last_save` is null unless the checkpoint has just been written.
  absl::StatusOr<v1::ChangeReply> RecordSuccess(const SavedCheckpoint& saved,
                                                const v1::DecisionsImage::LastSave* last_save);
  void RecordFailure(const absl::Status& status);
  void SetSavingSince(std::optional<Time> since);
  DiskThread MakeDiskThread(Duration timeout) const;

  const ControllerContext& context_;
  const ServerOptions& options_ = context_.server.options;
  ClusterStatePublisher& publisher_;
  const HoldCatalogue hold_catalogue_;

  Mutex turn_mutex_;  // Taken before the catalogue's.
  FleetChannels peers_ ABSL_GUARDED_BY(turn_mutex_);
  Time automatic_began_ ABSL_GUARDED_BY(turn_mutex_);
  absl::StatusOr<v1::ChangeReply> automatic_result_ ABSL_GUARDED_BY(turn_mutex_);

  mutable Mutex mutex_;
  std::optional<Time> saving_since_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
