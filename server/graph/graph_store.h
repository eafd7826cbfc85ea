// A GraphStore holds this server's indexes of the graph, and loads each when it is first wanted.
//
// The graph never changes, so it is not in the replicated log. Each copy of a partition reads the
// plain indexes from its own files, or else gets them from another copy. An index in the order of
// weight or of time is made by the server that is asked for it, and kept while it is in use and its
// tables stay as they are.
//
// Threads: any thread may call any method. Each load has a thread of its own.
//
// Invariant: a server that is asked to send an index waits only for its own files, so no two copies
// wait for each other.
#pragma once

#include <map>
#include <memory>

#include "server/graph/index_loader.h"

namespace rowfleet {

class GraphStore {
 public:
  // Is called about ten times a second during a wait, and told whether the load has moved on since
  // the last call. An error ends the wait, and not the load.
  using OnWait = std::function<absl::Status(bool progressed)>;

  enum class Sources { kAny, kOwnFiles };

  // `fleet` has the addresses that this server dials. `server` must outlive this object.
  GraphStore(ServerContext& server, FleetConfig fleet);
  ~GraphStore();

  // An error if the server was given no graph. Call the next three only if it was.
  const absl::StatusOr<GraphSchema>& schema() const { return schema_; }

  // Waits for the index, and begins to load it unless it is there or on its way.
  absl::StatusOr<LoadedIndexPtr> Await(const IndexSpec& spec, const OnWait& on_wait,
                                       Sources sources = Sources::kAny);

  // Begins to load the index, unless that has been done, or has failed in the last few seconds.
  void Preload(const IndexSpec& spec);

  // Keeps the index, in any version. Clients that map it make no other call.
  void NoteUse(const IndexSpec& spec);

  // Renews the segments' leases and drops what is stale. Call it well within Segment::kLease.
  void Maintain(Generation generation);

  std::shared_ptr<Segment> FindSegment(const SegmentId& id) const;

  v1::ServerInfo::Graph Describe() const;

  const FleetConfig& fleet() const { return fleet_; }

 private:
  struct Load;
  using Loads = std::map<std::pair<Generation, TableId>, std::shared_ptr<Load>>;

  // A load that has failed is begun again once `pause` has passed.
  absl::StatusOr<std::shared_ptr<Load>> FindOrBegin(const IndexSpec& spec, Duration pause);
  absl::StatusOr<LoadedIndexPtr> Run(Load& load);
  bool IsStale(const Load& load, Generation generation) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  ServerContext& server_;
  const FleetConfig fleet_;
  const absl::StatusOr<GraphSchema> schema_;
  Event stopping_;
  mutable Mutex mutex_;
  Loads loads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
