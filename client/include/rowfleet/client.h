// The entry point of the library that trainers link. Connect a Client to a fleet, create or open a
// Table, and push and pull rows through the table. examples/quick_start.cc is a whole program.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "rowfleet/averager.h"
#include "rowfleet/batch.h"
#include "rowfleet/checkpoint.h"
#include "rowfleet/client_options.h"
#include "rowfleet/fleet_config.h"
#include "rowfleet/future.h"
#include "rowfleet/graph.h"
#include "rowfleet/group.h"
#include "rowfleet/partition_book.h"
#include "rowfleet/table.h"

namespace rowfleet {

// What CreateTable() does when the name is taken.
enum class IfExists {
  kAttach,  // Use the existing table unchanged, if its dtype, shape, policy and keys match.
  kError,
  kReplace,  // The old table is deleted after the new one is made, so both must fit in memory.
};

// Describes a job. It covers only the roles that have connected or been declared so far.
struct JobInfo {
  std::map<std::string, int> world_sizes;  // By role.
  int global_rank = 0;                     // Trainers first, then the other roles by name.
  int global_size = 0;
};

// A connection to a fleet, and one member of a job.
//
// Thread-safe: any thread may make calls, and blocking calls run on the caller's thread. A
// background thread sends heartbeats until the client is closed. A client cannot be used in the
// child of a fork.
class Client {
 public:
  // Every overload waits until all servers are up.
  static absl::StatusOr<Client> Connect(const std::string& ip_config_path,
                                        const ClientOptions& options = {});
  static absl::StatusOr<Client> Connect(const FleetConfig& fleet,
                                        const ClientOptions& options = {});
  // Learns the rest of the fleet from any one server.
  static absl::StatusOr<Client> Connect(const Address& server, const ClientOptions& options = {});

  Client(Client&&) noexcept = default;
  Client& operator=(Client&& other) noexcept;
  ~Client();  // Calls Close(), and logs any error.

  const FleetConfig& fleet() const;
  const std::string& job() const;
  const std::string& role() const;
  int rank() const;
  int world_size() const;  // The number of members of this client's role. 0 for an observer.
  absl::StatusOr<JobInfo> DescribeJob() const;

  // Registers the book's policies, so that a TableSpec can name them. Registering the same book
  // again has no effect.
  absl::Status RegisterBook(const PartitionBook& book) const;
  absl::StatusOr<Policy> FindPolicy(const std::string& name) const;

  absl::StatusOr<Table> CreateTable(const TableSpec& spec,
                                    IfExists if_exists = IfExists::kAttach) const;
  absl::StatusOr<Table> OpenTable(const std::string& name) const;
  absl::StatusOr<std::vector<TableInfo>> ListTables() const;
  absl::Status DeleteTable(const std::string& name) const;

  // Opens the graph of the servers' --part-config, for sampling. The first call in a fleet waits
  // while the servers read the edges.
  absl::StatusOr<Graph> OpenGraph() const;

  absl::Status Run(const Batch& batch) const;
  Future RunAsync(const Batch& batch) const;

  // Waits for the asynchronous calls made so far, and returns the first failure that no caller has
  // seen.
  absl::Status Flush() const;

  // Flushes, and waits for every member of this role, or of all the job's roles. If one of them
  // is dead or has left, it fails with ABORTED and the member's name.
  absl::Status Barrier() const;
  absl::Status BarrierAllRoles() const;

  // Joins a group for collectives, and waits until all its nodes have joined.
  absl::StatusOr<Group> JoinGroup(const std::string& name, const GroupOptions& options = {}) const;

  absl::StatusOr<Averager> MakeAverager(const std::string& key,
                                        const AveragerOptions& options = {}) const;

  // Flushes, and saves all tables in the servers' checkpoint directory. Call it from one client
  // only.
  absl::StatusOr<Checkpoint> SaveCheckpoint(const SaveOptions& options = {}) const;
  // The checkpoint's tables replace those of the same names, all or none. Open them again
  // afterwards.
  absl::StatusOr<Checkpoint> RestoreCheckpoint(const std::string& name = "latest") const;
  // Restores only these tables, which must be at least one. It fails if another job has
  // claimed one of them; see Table::ClaimPushHandler().
  absl::StatusOr<Checkpoint> RestoreTables(const std::string& checkpoint,
                                           const std::vector<std::string>& tables) const;
  absl::StatusOr<std::vector<Checkpoint>> ListCheckpoints() const;  // Oldest first.
  // Returns the checkpoint that the fleet last restored, at its start or later, if any.
  absl::StatusOr<std::optional<Checkpoint>> RestoredCheckpoint() const;

  // Flushes, finishes this client's groups, and leaves the job. The tables stay in the fleet.
  absl::Status Close();

 private:
  explicit Client(std::shared_ptr<ClientCore> core) : core_(std::move(core)) {}

  std::shared_ptr<ClientCore> core_;
};

}  // namespace rowfleet
