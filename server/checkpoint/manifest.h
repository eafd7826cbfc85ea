#pragma once

#include <string>
#include <vector>

#include "rowfleet/policy.h"
#include "server/checkpoint/checksummed_file.h"

namespace rowfleet {

// A checkpoint on disk, whose manifest has been read and checked.
struct SavedCheckpoint {
  static absl::StatusOr<SavedCheckpoint> Load(const std::string& folder);

  // Whether the folder has a manifest, or had one.
  static bool IsIn(const std::string& folder);

  v1::CheckpointInfo Info() const;

  // That every file is there and has its size. It reads none.
  absl::Status CheckFiles() const;

  absl::StatusOr<std::vector<Policy>> ReadPolicies(const Watch& watch) const;

  std::string folder;
  v1::Manifest manifest;
  std::string xxh3;  // Of the manifest.
};

// Adds the format and the policies, with their files, and writes it. All is on the disk by then.
absl::Status WriteManifest(const std::string& folder, v1::Manifest manifest,
                           const std::vector<Policy>& policies);

}  // namespace rowfleet
