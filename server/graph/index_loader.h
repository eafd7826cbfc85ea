// An IndexLoader makes one index in shared memory, in one of three ways: from the partition's
// files, from another copy of the partition, or from a plain index and tables of weights or times.
//
// Threads: one thread uses it. Its methods block, and end soon after `stopping` is set.
#pragma once

#include <atomic>
#include <memory>

#include "net/rpc/typed_call.h"
#include "net/shm/segment.h"
#include "sampling/graph_index.h"
#include "server/graph/index_spec.h"
#include "server/runtime/server_context.h"

namespace rowfleet {

// An index, with the memory that it lies in.
struct LoadedIndex {
  ~LoadedIndex() { segment->Retire(); }

  MemoryBudget::Reservation reservation;
  std::shared_ptr<Segment> segment;
  GraphIndex view = {};
};

using LoadedIndexPtr = std::shared_ptr<const LoadedIndex>;

// Rises with each step of a load. A stalled read of a file may outlive all else that has it.
using LoadProgress = std::shared_ptr<std::atomic<uint64_t>>;

class IndexLoader {
 public:
  // `fleet` has the addresses that this server dials. All references must outlive the loader.
  IndexLoader(ServerContext& server, const FleetConfig& fleet, const GraphSchema& schema,
              const IndexSpec& spec, LoadProgress progress, const Event& stopping)
      : server_(server),
        fleet_(fleet),
        schema_(schema),
        spec_(spec),
        progress_(std::move(progress)),
        stopping_(stopping) {}

  absl::StatusOr<LoadedIndexPtr> FromFiles() const;
  absl::StatusOr<LoadedIndexPtr> FromServer(int server_id) const;
  absl::StatusOr<LoadedIndexPtr> FromTables(const GraphIndex& plain) const;

 private:
  absl::Status CheckWanted() const;
  absl::StatusOr<std::shared_ptr<LoadedIndex>> Allocate(size_t bytes) const;
  absl::StatusOr<std::shared_ptr<LoadedIndex>> Allocate(
      std::span<const AdjacencyShape> shapes) const;

  ServerContext& server_;
  const FleetConfig& fleet_;
  const GraphSchema& schema_;
  const IndexSpec& spec_;
  const LoadProgress progress_;
  const Event& stopping_;
};

// Calls Peer.ShareGraph, and `on_piece` with each reply. It fails if that does, or `check`, which
// is called about ten times a second, or if there is no reply for as long as `patience`.
absl::Status CallShareGraph(const Address& address, const Credentials& credentials,
                            const v1::ShareGraphRequest& request, Duration patience,
                            const std::function<absl::Status()>& check,
                            const std::function<absl::Status(const v1::GraphPiece&)>& on_piece);

}  // namespace rowfleet
