// ShardWriter writes one partition's part of a checkpoint while pushes go on: a safetensors file
// for each table, with the table's values and its handler's state.
//
// It takes a snapshot of every array at one moment, and then writes the arrays in order. A push to
// a row that it has yet to reach leaves the old value in a SnapshotBuffer. When those add up, the
// writer moves them to a SpillFile before it goes on, so the buffer grows only while rows are first
// touched faster than the disk takes them.
//
// Threads: one thread uses it. That thread reads the rows, and a DiskThread writes them.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "rowfleet/v1/peer.pb.h"
#include "server/checkpoint/disk_thread.h"
#include "server/runtime/server_context.h"
#include "server/storage/shard.h"
#include "server/storage/write_tracker.h"

namespace rowfleet {

// Whether every array of the shard is as it was in that snapshot.
bool IsUnchangedSince(const Shard& shard, SnapshotId snapshot);

class ShardWriter {
 public:
  // Takes the snapshots, and touches no disk. `server` must outlive this object. An error from
  // `watch` ends Write().
  ShardWriter(Shard& shard, const SnapshotRequest& request, ServerContext& server, Watch watch);

  // Returns once the files are on the disk, and lists them for the manifest. Call it once.
  absl::StatusOr<v1::SavedShard> Write(const std::string& folder);

 private:
  struct Files;
  struct Piece;

  struct OldValue {
    bool operator<(const OldValue& other) const { return row > other.row; }

    LocalRow row;
    const std::byte* value;
  };

  struct Array {
    Array(const ShardTable& table, SavedArray saved, const SnapshotRequest& request,
          SnapshotBuffer& buffer)
        : snapshot(table.store, std::move(saved), request, buffer) {}

    void TakeKept(size_t most_bytes);

    ArraySnapshot snapshot;
    std::vector<KeptRows> kept;
    std::vector<OldValue> heap;  // The rows of `kept` that are yet to be written, lowest on top.
  };

  absl::Status WriteTable(const std::string& name, size_t first_array, size_t arrays);
  absl::Status WriteIndex(const ArraySnapshot& snapshot);
  absl::Status WriteValues(size_t array);
  absl::Status SpillIfNeeded();
  absl::Status Spill(size_t array);
  Piece& NextPiece();

  const int partition_;
  SnapshotBuffer buffer_;
  std::deque<Array> arrays_;          // Table by table.
  std::vector<size_t> table_arrays_;  // How many each table has.

  // `disk_` owns these. It writes one piece while the other is being filled.
  DiskThread disk_;
  Files* files_ = nullptr;
  Piece* filling_ = nullptr;
  Piece* writing_ = nullptr;
};

}  // namespace rowfleet
