// Catalogue is the part of the controller that changes the fleet's tables and policies, and
// restores checkpoints. A change has two phases: every primary stages it, and then the controller
// logs its decision and publishes that.
//
// Threads: any thread may call it. One change runs at a time, under `mutex_`. Attaching to a table
// is no change, and takes no turn.
//
// Invariants: a change takes effect in every partition or in none. The controller's own shard is
// the record of what exists. Replies to recent changes are replicated, so a retry gets the same
// reply.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "server/control/checkpoint_saver.h"
#include "server/control/cluster_state_publisher.h"
#include "server/control/sessions.h"

namespace rowfleet {

v1::Table DescribeTable(const ShardTable& table);

class Catalogue {
 public:
  // The arguments must outlive this object. `sessions` is null if only Preload() is called.
  Catalogue(const ControllerContext& context, ClusterStatePublisher& publisher, Sessions* sessions)
      : context_(context),
        shard_(context.lease.shard()),
        publisher_(publisher),
        sessions_(sessions),
        peers_(context.fleet, context.server.credentials),
        saver_(context, publisher, std::bind_front(&Catalogue::Hold, this)) {}

  absl::StatusOr<v1::ChangeReply> Change(const v1::ChangeRequest& request);

  CheckpointSaver& saver() { return saver_; }

  // Restores the checkpoint, and creates the policies and tables, that the servers were started
  // with.
  absl::Status Preload(const ServerOptions& options);

 private:
  struct Plan {
    std::vector<v1::Change> parts = {};  // None if there is nothing to change.
    v1::ChangeReply reply = {};
    std::set<std::string> features = {};  // What the servers need for it.
  };

  // Runs `work` while every partition knows the current catalogue, and that cannot change.
  absl::Status Hold(const std::function<absl::Status()>& work) ABSL_LOCKS_EXCLUDED(mutex_);

  // The answer to a request that needs no change: one that is sent again, or that attaches.
  std::optional<absl::StatusOr<v1::ChangeReply>> Recall(const v1::ChangeRequest& request) const;
  std::optional<v1::ChangeReply> Attach(const v1::ChangeRequest& request) const;

  // `checkpoint` is the one that the request restores, and else null.
  absl::StatusOr<v1::ChangeReply> Make(const v1::ChangeRequest& request,
                                       const SavedCheckpoint* checkpoint)
      ABSL_LOCKS_EXCLUDED(mutex_);

  absl::StatusOr<Plan> PlanFor(const v1::ChangeRequest& request) const;
  absl::StatusOr<Plan> CreateTable(const v1::ChangeRequest::CreateTable& create) const;
  absl::StatusOr<Plan> DeleteTable(const std::string& name) const;
  absl::StatusOr<Plan> SetHandler(const v1::ChangeRequest::SetHandler& set,
                                  Handler TableSpec::*which) const;
  absl::StatusOr<Plan> SetPushHandler(const v1::ChangeRequest::SetHandler& set,
                                      ClientId client) const;
  absl::StatusOr<Plan> RegisterPolicy(const Policy& policy) const;
  absl::StatusOr<Plan> Restore(const SavedCheckpoint& saved,
                               const v1::ChangeRequest& request) const;
  v1::Change NewTable(const v1::TableSpec& spec) const;

  absl::Status RestoreAtStart(const std::string& name) ABSL_LOCKS_EXCLUDED(mutex_);

  // Stages a change everywhere, decides it, and tells the partitions.
  absl::Status CarryOut(const Plan& plan, uint64_t request_id = 0)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ControllerContext& context_;
  const Shard& shard_;
  ClusterStatePublisher& publisher_;
  Sessions* const sessions_;

  Mutex mutex_;  // Held for the whole of a change.
  FleetChannels peers_ ABSL_GUARDED_BY(mutex_);
  CheckpointSaver saver_;
};

}  // namespace rowfleet
