// ReplicaManager tracks which generation of the fleet this server belongs to, and owns its
// PartitionReplica in that generation, and its GraphStore. The RPC services reach both through it.
// It follows directives: v1::Directive is the message that carries the cluster state from the
// controller to the servers.
//
// Threads: after LoadHandlersAndDevice(), any thread may call any method. A thread of its own
// renews the leases in shared memory.
//
// Invariant: the server leaves a generation only while it holds no copy that clients may have used.
#pragma once

#include <memory>
#include <set>

#include "base/periodic.h"
#include "server/graph/graph_store.h"
#include "server/replica/partition_replica.h"

namespace rowfleet {

class ReplicaManager {
 public:
  struct Assignment {
    GenerationKey generation_key;
    bool open = false;
    std::shared_ptr<PartitionReplica> replica;  // Null until this server can have a copy.
  };

  // `server` must outlive this object. `dialled` has the addresses that this server calls.
  ReplicaManager(ServerContext& server, const FleetConfig& dialled);

  // Stops the replica, so that this server takes no more part in its partition.
  void Stop();

  // From now on CheckServes() fails, so that clients change nothing more here.
  void RefuseClients() { refuses_clients_.Set(); }

  // Loads the custom handlers, plugins and device that the options name. Call it before any other
  // method.
  absl::Status LoadHandlersAndDevice();

  absl::StatusOr<v1::ServerInfo> Describe(const v1::Greeting& greeting);
  v1::ServerInfo Direct(const v1::Directive& directive);

  // OK if `generation`, which a client gave, is this server's, and the fleet is open.
  absl::Status CheckServes(Generation generation) const;

  // Succeeds only on the primary, even before the fleet is open. See
  // PartitionReplica::AwaitLease().
  absl::StatusOr<PrimaryLease> AwaitPrimaryLease(const WaitLimit& limit) const;

  // See ReplicatedLog::IsReady().
  bool IsReady(Access access, const Waker& waker) const;

  std::shared_ptr<Segment> FindSegment(const SegmentId& id) const;

  // Without the tables' bytes and devices, it costs the same however many tables there are.
  enum class Detail { kWithTables, kWithoutTables };
  v1::ServerInfo Info(Detail detail = Detail::kWithTables) const;
  Assignment assignment() const;
  ServerContext& server() const { return server_; }
  GraphStore& graph() { return graph_; }

  // A wait that also ends when the server stops.
  WaitLimit Limit(Duration wait) const { return {After(wait), &server_.shutdown.requested()}; }

 private:
  // Also loads what clients have opened, which a copy that has joined since then lacks.
  void MaintainGraph();

  // Updates the assignment from a directive, and gives the replica that it is for, or null.
  std::shared_ptr<PartitionReplica> UpdateAssignment(const v1::Directive& directive);
  std::shared_ptr<PartitionReplica> StartReplica(const v1::Directive& directive)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(assignment_mutex_);

  ServerContext& server_;
  const ServerOptions& options_;
  std::string device_name_;

  // Held while the assignment changes. Taken before mutex_.
  Mutex assignment_mutex_;
  // These two ensure that no two replicas of this process ever have the same ReplicaId.
  std::set<Generation> led_generations_ ABSL_GUARDED_BY(assignment_mutex_);
  uint32_t highest_attempt_ ABSL_GUARDED_BY(assignment_mutex_) = 0;

  mutable Mutex mutex_;
  Assignment assignment_ ABSL_GUARDED_BY(mutex_);

  Event refuses_clients_;
  GraphStore graph_;
  Periodic lease_renewer_;
};

}  // namespace rowfleet
