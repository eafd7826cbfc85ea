#pragma once

#include <string>
#include <vector>

#include "server/checkpoint/manifest.h"

namespace rowfleet {

inline constexpr const char* kLatestCheckpoint = "latest";

// A fleet's directory of checkpoints, each in a folder of its name. One is written in a hidden
// draft and renamed, and it is renamed again before it is removed, so a name is always whole.
class CheckpointStore {
 public:
  // An error if `directory` is empty, which is that of a server with none.
  static absl::StatusOr<CheckpointStore> At(const std::string& directory);

  // A name that a user may give to a new checkpoint. It cannot leave the directory.
  static absl::Status CheckNewName(const std::string& name);

  struct Contents {
    std::vector<SavedCheckpoint> readable;  // Oldest first.
    absl::Status damage;  // Of one that is not among them, and that may be newer than all.
    int64_t last_number = 0;
  };

  absl::StatusOr<Contents> List() const;

  // By its name, or the latest. NOT_FOUND if there is none. It never passes over a damaged one.
  absl::StatusOr<SavedCheckpoint> Find(const std::string& name) const;

  bool Has(const std::string& name) const;
  static std::string NameFor(int64_t number);

  // It removes the drafts that saves before it have left.
  absl::Status BeginDraft(uint64_t draft) const;
  std::string DraftFolder(uint64_t draft) const;
  absl::Status Publish(uint64_t draft, const std::string& name) const;
  void DropDraft(uint64_t draft) const { Remove(DraftFolder(draft)); }

  // Of those that NameFor() named, and that have the lineage of `like` and are as automatic, it
  // removes all but the last `count`.
  void Prune(const v1::Manifest& like, int count) const;

 private:
  explicit CheckpointStore(std::string directory) : directory_(std::move(directory)) {}

  std::string FolderOf(const std::string& name) const { return directory_ + "/" + name; }
  absl::StatusOr<std::vector<std::string>> Names() const;
  void Remove(const std::string& folder) const;

  std::string directory_;
};

}  // namespace rowfleet
