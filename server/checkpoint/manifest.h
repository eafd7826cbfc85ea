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

  // Checks that every file exists and has its listed size, without reading any.
  absl::Status CheckFiles() const;

  absl::StatusOr<std::vector<Policy>> ReadPolicies(const Watch& watch) const;

  std::string folder;
  v1::Manifest manifest;
  std::string xxh3;  // The manifest's checksum.
};

// Adds the format and the policies to `manifest`, and writes it and the policies' files. Returns
// once they are all on the disk.
absl::Status WriteManifest(const std::string& folder, v1::Manifest manifest,
                           const std::vector<Policy>& policies);

}  // namespace rowfleet
