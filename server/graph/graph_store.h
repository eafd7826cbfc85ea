// A GraphStore holds this server's indexes of the graph, and loads each when it is first wanted.
//
// The graph never changes, so it is not in the replicated log. Each copy of a partition reads the
// plain indexes from its own files, or else gets them from another copy. An index in the order of
// weight or of time is made by the server that is asked for it. Only one of those is made at a
// time, and only a few are kept, each in its latest version, and for as long as it is in use.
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

  // An error if the server was given no graph. Call Await(), Preload() and Describe() only if it
  // was.
  const absl::StatusOr<GraphSchema>& schema() const { return schema_; }

  // Waits for the index, and begins to load it unless it is there or on its way.
  absl::StatusOr<LoadedIndexPtr> Await(const IndexSpec& spec, const OnWait& on_wait,
                                       Sources sources = Sources::kAny);

  // Begins to load the index, unless that has been done, or has failed lately.
  void Preload(const IndexSpec& spec);

  // `spec` with the version that this server has or is making, if that has this partition's latest
  // rows. Otherwise it is unchanged.
  IndexSpec AsItIsHeld(IndexSpec spec) const;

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

  enum class AfterFailure { kTryAgain, kPause };

  // Gives another index's load instead, if that must end before this one can begin.
  absl::StatusOr<std::shared_ptr<Load>> FindOrBegin(const IndexSpec& spec, AfterFailure after);
  // Drops the other versions of an ordered index, and the least recently used if there are many.
  void DropOrderedFor(const IndexSpec& spec) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<LoadedIndexPtr> Run(Load& load);

  ServerContext& server_;
  const FleetConfig fleet_;
  const absl::StatusOr<GraphSchema> schema_;
  Event stopping_;
  mutable Mutex mutex_;
  Loads loads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
