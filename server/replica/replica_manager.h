#pragma once

#include <memory>
#include <set>

#include "base/periodic.h"
#include "server/replica/partition_replica.h"

namespace rowfleet {

// One server's place in the fleet: its generation, and its copy in that. It follows the directives,
// and leaves a generation only while it holds no copy that clients may have used. Thread-safe.
class ReplicaManager {
 public:
  struct Assignment {
    GenerationKey generation_key;
    bool open = false;
    std::shared_ptr<PartitionReplica> replica;  // Null until it can have one.
  };

  // `server` outlives it.
  explicit ReplicaManager(ServerContext& server);

  // It takes no more part in its partition.
  void Stop();

  // Takes up the handlers and the device of the options. Call it before any other method.
  absl::Status LoadHandlersAndDevice();

  absl::StatusOr<v1::ServerInfo> Describe(const v1::Greeting& greeting);
  v1::ServerInfo Direct(const v1::Directive& directive);

  // Whether a client of `generation` is of this server's, and the fleet is open.
  absl::Status CheckServes(Generation generation) const;

  // For the primary, even before the fleet is open.
  absl::StatusOr<PrimaryLease> AwaitPrimaryLease(const WaitLimit& limit) const;

  std::shared_ptr<Segment> FindSegment(const SegmentId& id) const;

  v1::ServerInfo Info() const;
  Assignment assignment() const;
  ServerContext& server() const { return server_; }

  // A wait that also ends when the server stops.
  WaitLimit Limit(Duration wait) const { return {After(wait), &server_.shutdown.requested()}; }

 private:
  // Gives the copy that the directive is for, if there is one.
  std::shared_ptr<PartitionReplica> ApplyClusterState(const v1::Directive& directive);
  std::shared_ptr<PartitionReplica> StartReplica(const v1::Directive& directive)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(assignment_mutex_);

  ServerContext& server_;
  const ServerOptions& options_;
  std::string device_name_;

  // Held while the place changes. Taken before mutex_.
  Mutex assignment_mutex_;
  // So that no two copies are ever the same member.
  std::set<Generation> founded_ ABSL_GUARDED_BY(assignment_mutex_);
  uint32_t highest_attempt_ ABSL_GUARDED_BY(assignment_mutex_) = 0;

  mutable Mutex mutex_;
  Assignment assignment_ ABSL_GUARDED_BY(mutex_);

  Periodic lease_renewer_;
};

}  // namespace rowfleet
