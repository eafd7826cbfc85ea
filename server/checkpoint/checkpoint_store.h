// CheckpointStore is a fleet's --checkpoint-dir, in which each checkpoint is a folder with its
// name.
//
// Threads: an object holds only the path, so any thread may use it. Only the controller begins,
// publishes and removes checkpoints, one at a time. The primaries write their files into its draft.
//
// Any call may stall with the disk, so a server makes them on a DiskThread.
//
// Invariant: a folder with a checkpoint's name is always complete. It is written as a hidden draft
// and renamed, and it is renamed again before it is removed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/checkpoint/manifest.h"

namespace rowfleet {

inline constexpr const char* kLatestCheckpoint = "latest";
inline constexpr const char* kLatestManualCheckpoint = "latest:manual";

// kLatestCheckpoint passes over an automatic checkpoint whose manifest has this in its metadata.
inline constexpr const char* kNotLatestKey = "rowfleet.not_latest";

// Checkpoints with different values for this in their metadata are pruned separately, so that jobs
// which share a fleet do not delete each other's.
inline constexpr const char* kRunKey = "rowfleet.run";

class CheckpointStore {
 public:
  // Fails if `directory` is empty, as it is on a server with no --checkpoint-dir.
  static absl::StatusOr<CheckpointStore> At(const std::string& directory);

  // Checks a name that a user gives to a new checkpoint. A name that passes cannot lead out of the
  // directory.
  static absl::Status CheckNewName(const std::string& name);

  struct Contents {
    // The error of an unreadable checkpoint that may have this number or a higher one, if any.
    absl::Status DamageFrom(int64_t number) const;

    std::vector<SavedCheckpoint> readable;    // Oldest first, and without their parents.
    std::map<int64_t, absl::Status> damaged;  // By number, or INT64_MAX if that is unknown.
    int64_t last_number = 0;
  };

  absl::StatusOr<Contents> List(const Watch& watch) const;

  // Loads a checkpoint by name, or the newest for the two names above, and gives NOT_FOUND if there
  // is none. If the newest is damaged it fails, and never falls back to an older one.
  absl::StatusOr<SavedCheckpoint> Find(const std::string& name, const Watch& watch) const;

  bool Has(const std::string& name) const;
  static std::string NameFor(int64_t number);

  // Makes the draft's folder, after removing the drafts that earlier saves have left.
  absl::Status BeginDraft(uint64_t draft, const Watch& watch) const;
  std::string DraftFolder(uint64_t draft) const;
  absl::StatusOr<SavedCheckpoint> Publish(uint64_t draft, const std::string& name) const;
  void DropDraft(uint64_t draft) const { Remove(DraftFolder(draft)); }

  // Removes all but the newest `count` of the checkpoints that NameFor() named and that have the
  // same `lineage` and `automatic` as `like`. It spares those that one which stays builds on.
  absl::Status Prune(const v1::Manifest& like, int count, const Watch& watch) const;

 private:
  explicit CheckpointStore(std::string directory) : directory_(std::move(directory)) {}

  std::string FolderOf(const std::string& name) const { return directory_ + "/" + name; }
  absl::StatusOr<std::vector<std::string>> Names() const;
  void Remove(const std::string& folder) const;

  std::string directory_;
};

}  // namespace rowfleet
