#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "client/connection/connection_pool.h"
#include "client/connection/session.h"
#include "client/operation/operation.h"
#include "collective/protocol.h"
#include "net/wire/protocol.h"
#include "rowfleet/client_options.h"

namespace rowfleet {

// Makes a client's calls to the controller: changes to the catalogue, lookups, barriers and the
// forming of groups. Every call is idempotent, and is retried through an outage or a failover.
//
// Thread-safe. Each call blocks its own thread, and one client's barriers run one at a time.
class ControlClient {
 public:
  // `options`, `session` and `connection_pool` must outlive this object.
  ControlClient(const ClientOptions& options, const Session& session,
                ConnectionPool& connection_pool)
      : options_(options), session_(session), connection_pool_(connection_pool) {}

  absl::StatusOr<v1::ChangeReply> Change(std::vector<v1::ChangeRequest> parts);

  // Call this before the first use of a feature (see net/wire/features.h). UNIMPLEMENTED names a
  // server that lacks it. OK holds for as long as this client lives, so a caller need ask only
  // once.
  absl::Status RequireFeature(const std::string& feature);

  absl::StatusOr<v1::TableList> ListTables();
  absl::StatusOr<v1::Table> FindTable(const std::string& name);
  absl::StatusOr<Policy> FindPolicy(const std::string& name);
  absl::StatusOr<v1::CheckpointList> ListCheckpoints(const v1::ListCheckpointsRequest& request);
  absl::StatusOr<v1::JobInfo> DescribeJob();
  absl::Status Barrier(BarrierScope scope);
  absl::Status CheckRole(const std::vector<int>& missing_ranks = {});
  absl::StatusOr<v1::MeetReply> Meet(const v1::MeetRequest& request);

  // Builds a handle to `table`. If its policy is a map that is not cached yet, this fetches the
  // map.
  absl::StatusOr<TableHandle> MakeHandle(const v1::Table& table);

 private:
  template <typename Request, typename Reply>
  absl::StatusOr<Reply> Ask(Method<Request, Reply> method, std::vector<Request> parts,
                            Duration wait = Duration(0));

  absl::StatusOr<Policy> PolicyOf(const v1::Policy& outline);

  const ClientOptions& options_;
  const Session& session_;
  ConnectionPool& connection_pool_;

  Mutex barrier_mutex_;  // Held for the whole of a barrier.
  uint64_t barriers_settled_ ABSL_GUARDED_BY(barrier_mutex_) = 0;

  Mutex maps_mutex_;
  // The cached map policies by name, each with its fingerprint.
  std::map<std::string, std::pair<uint64_t, Policy>> maps_ ABSL_GUARDED_BY(maps_mutex_);
};

}  // namespace rowfleet
