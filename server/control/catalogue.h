// Catalogue is the part of the controller that changes the fleet's tables and policies, and saves
// and restores checkpoints. A change has two phases: every primary stages it, and then the
// controller logs its decision and publishes that.
//
// Threads: any thread may call it. One change runs at a time, under `mutex_`.
//
// Invariants: a change takes effect in every partition or in none. The controller's own shard is
// the record of what exists. Replies to recent changes are replicated, so a retry gets the same
// reply.
#pragma once

#include <vector>

#include "server/control/cluster_state_publisher.h"

namespace rowfleet {

v1::Table DescribeTable(const ShardTable& table);

class Catalogue {
 public:
  // `context` and `publisher` must outlive this object.
  Catalogue(const ControllerContext& context, ClusterStatePublisher& publisher)
      : context_(context),
        shard_(context.lease.shard()),
        publisher_(publisher),
        peers_(context.fleet, context.server.credentials) {}

  absl::StatusOr<v1::ChangeReply> Change(const v1::ChangeRequest& request);

  // Saves an automatic checkpoint, unless the fleet has no tables.
  absl::Status SaveOnTime();

  // Restores the checkpoint, and creates the policies and tables, that the servers were started
  // with.
  absl::Status Preload(const ServerOptions& options);

 private:
  struct Plan {
    std::vector<v1::Change> parts = {};  // None if there is nothing to change.
    v1::ChangeReply reply = {};
  };

  absl::StatusOr<Plan> PlanFor(const v1::ChangeRequest& request) const;
  absl::StatusOr<Plan> CreateTable(const v1::ChangeRequest::CreateTable& create) const;
  absl::StatusOr<Plan> DeleteTable(const std::string& name) const;
  absl::StatusOr<Plan> SetHandler(const v1::ChangeRequest::SetHandler& set,
                                  Handler TableSpec::*which) const;
  absl::StatusOr<Plan> RegisterPolicy(const Policy& policy) const;
  absl::StatusOr<Plan> Restore(const std::string& name) const;
  v1::Change NewTable(const v1::TableSpec& spec) const;

  absl::Status RestoreAtStart(const std::string& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Stages a change everywhere, decides it, and tells the partitions.
  absl::Status CarryOut(const Plan& plan, uint64_t request_id = 0)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ControllerContext& context_;
  const Shard& shard_;
  ClusterStatePublisher& publisher_;

  Mutex mutex_;  // Held for the whole of a change.
  FleetChannels peers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
