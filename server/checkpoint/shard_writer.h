#pragma once

#include <deque>
#include <string>

#include "rowfleet/v1/peer.pb.h"
#include "server/checkpoint/checksummed_file.h"
#include "server/storage/shard.h"

namespace rowfleet {

// Writes one partition's part of a checkpoint: a safetensors file for each table, with the table's
// values and its handler's state. Not thread-safe.
class ShardWriter {
 public:
  ShardWriter(std::string folder, int partition)
      : folder_(std::move(folder)), partition_(partition) {}

  // Hands all the rows to the operating system. The shard must not change meanwhile.
  absl::Status Write(const Shard& shard, const Watch& watch);

  // Waits until the files are on the disk, and lists them for the manifest.
  absl::StatusOr<v1::SavedShard> Finish();

 private:
  const std::string folder_;
  const int partition_;
  std::deque<ChecksummedFile> files_;
};

}  // namespace rowfleet
