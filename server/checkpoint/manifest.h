#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rowfleet/policy.h"
#include "server/checkpoint/checksummed_file.h"

namespace rowfleet {

// A checkpoint is written in the oldest format that can hold it. Every release reads format 1.
inline constexpr int kIncrementalFormat = 2;
inline constexpr int kKeyedFormat = 3;
inline constexpr int kNewestCheckpointFormat = kKeyedFormat;

// How many incremental checkpoints may follow one that stands alone.
inline constexpr int kMostIncrements = 16;

// A checkpoint on disk, whose manifest has been read and checked.
struct SavedCheckpoint {
  // Also loads the checkpoints that it builds on, and fails if one is missing or is another.
  static absl::StatusOr<SavedCheckpoint> Load(const std::string& folder);
  static absl::StatusOr<SavedCheckpoint> LoadWithoutParent(const std::string& folder);

  // Whether the folder has a manifest, or had one.
  static bool IsIn(const std::string& folder);

  v1::CheckpointInfo Info() const;

  // Checks that every file of the chain exists and has its listed size, without reading any.
  absl::Status CheckFiles(const Watch& watch) const;

  absl::StatusOr<std::vector<Policy>> ReadPolicies(const Watch& watch) const;

  std::string folder;
  v1::Manifest manifest;
  std::string xxh3;  // The manifest's checksum.
  std::shared_ptr<const SavedCheckpoint> parent = nullptr;
};

// Adds the format, the policies and the parent, which may be null, to `manifest`, and writes it and
// the policies' files. Returns once they are all on the disk.
absl::Status WriteManifest(const std::string& folder, v1::Manifest manifest,
                           const std::vector<Policy>& policies, const SavedCheckpoint* parent,
                           const Watch& watch);

}  // namespace rowfleet
