// The commands of the `rowfleet` program that run or query a fleet. Each has a struct of flags,
// which cli/flags/ fills in, and a Run function, which is called on the main thread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "cli/compose/files.h"
#include "cli/table_entry.h"
#include "net/security/credentials.h"
#include "net/security/token.h"
#include "rowfleet/client_options.h"
#include "rowfleet/fleet_config.h"
#include "rowfleet/server.h"

namespace rowfleet {

struct FleetFlags {
  bool names_a_fleet() const { return !ip_config.empty() || !servers.empty(); }

  // Returns enough to find a running fleet. The number of copies may be missing.
  absl::StatusOr<FleetConfig> Machines() const {
    if (!ip_config.empty()) return FleetConfig::Load(ip_config);
    const FleetConfig listed{servers, copies};
    RF_RETURN_IF_ERROR(Annotate(listed.Check(), "config ", Quote(config), ", servers"));
    return listed;
  }

  absl::StatusOr<FleetConfig> Fleet() const {
    RF_ASSIGN_OR_RETURN(const FleetConfig machines, Machines());
    return ip_config.empty() ? machines : machines.WithCopies(copies);
  }

  // Returns nullopt if there is no token file, in which case the token comes from the environment.
  absl::StatusOr<std::optional<std::string>> Token() const {
    if (token_file.empty()) return std::optional<std::string>();
    return ReadTokenFile(token_file);
  }

  absl::StatusOr<Credentials> ResolvedCredentials() const {
    RF_ASSIGN_OR_RETURN(const std::optional<std::string> token, Token());
    return Credentials::Resolve(token, tls);
  }

  absl::StatusOr<ClientOptions> ForObserver() const {
    RF_ASSIGN_OR_RETURN(const std::optional<std::string> token, Token());
    return ClientOptions{.observer = true, .token = token, .tls = tls};
  }

  std::string config;  // The path of a fleet.yaml, from which the other fields were filled in.
  std::string ip_config;
  std::vector<Address> servers;  // Used if there is no ip_config.
  int copies = 1;
  std::string token_file;
  TlsOptions tls;
};

// The flags of `rowfleet server`. `rowfleet up` passes them on to its servers.
struct ServeFlags {
  FleetFlags fleet;
  std::optional<int> server_id;
  std::string bind;
  bool insecure = false;
  bool mutual_tls = false;
  TlsOptions etcd_tls;
  int metrics_port = 0;
  int max_tables = ServerOptions().max_tables;
  int max_clients = ServerOptions().max_clients;
  int num_clients = 0;
  double client_timeout_seconds = 60;
  double handler_timeout_seconds = 30;
  int threads = 0;
  uint64_t max_memory = 0;
  std::string device = "cpu";
  double bandwidth = 0;
  std::vector<std::string> plugins;
  int min_copies = 1;
  double lease_seconds = 0.15;
  double failure_timeout_seconds = 3;
  double max_lag_seconds = 10;
  uint64_t log_tail = 256 << 20;
  double rebalance_after_seconds = 1;
  double handover_timeout_seconds = 0;
  std::string coordinator;
  std::string part_config;
  std::string checkpoint_dir;
  double checkpoint_every_seconds = 0;
  int keep_checkpoints = 0;
  bool checkpoint_incremental = false;
  double checkpoint_timeout_seconds = 30;
  uint64_t checkpoint_buffer = 0;
  std::string restore;
  std::string restore_part_config;
  std::vector<std::string> restore_ids;  // Each is TABLE=TYPE.
  std::vector<TableEntry> tables;
};

// Runs a server and returns its exit code. A `supervised` server that is stopped by a signal also
// exits by a signal, so that `up` can tell that case from the end of the fleet.
absl::StatusOr<int> RunServer(const ServeFlags& flags, bool supervised);

struct UpFlags {
  int partitions = 0;  // If above 0, `up` first writes an ip_config with this many partitions.
  int parent = 0;
  // If set, `up` runs the servers with this host name, instead of all those of this host.
  std::string host;
};

absl::Status RunUp(ServeFlags flags, const UpFlags& own);

struct LaunchFlags {
  int trainers = 1;  // Trainers for each line of the ip_config.
  int samplers = 0;
  std::optional<int> master_port;
  // How long the trainers have to end once they are told to, and then the servers.
  std::optional<double> stop_timeout_seconds;
  std::vector<std::string> variables;
  std::string ssh_config;
  std::vector<std::string> ssh_options;
  bool always_ssh = false;
  std::string remote_program;
  std::vector<std::string> command;
};

// Returns the exit code of the job's first failure, or 0.
absl::StatusOr<int> RunLaunch(const ServeFlags& serve, const LaunchFlags& flags);

struct AgentFlags {
  bool under_slurm = false;
  int copies = 1;  // Under Slurm, the agent reserves ports for so many servers.
};

absl::Status RunLaunchAgent(const AgentFlags& flags);

struct ComposeFlags {
  compose::Size size;
  std::string out;
  bool force = false;
};

absl::Status RunCompose(const ComposeFlags& flags);

struct CoordinatorFlags {
  FleetFlags fleet = {.copies = 2};  // Either `fleet` or `bind` says where to listen.
  std::string bind;
  bool insecure = false;
  bool mutual_tls = false;
  std::string state;
  std::vector<std::string> ends_with;
};

absl::Status RunCoordinator(const CoordinatorFlags& flags);

struct VerifyFlags {
  FleetFlags fleet;
};

absl::Status RunVerify(const VerifyFlags& flags);

struct StatusFlags {
  FleetFlags fleet;
  bool json = false;
  double wait_seconds = 0;
  bool watch = false;
  double interval_seconds = 2;
  int count = 0;  // How many reports --watch prints. 0 means no limit.
};

absl::Status RunStatus(const StatusFlags& flags);

struct HealthFlags {
  FleetFlags fleet;  // Only the TLS files are used.
  std::string address;
  bool in_sync = false;
};

absl::Status RunHealth(const HealthFlags& flags);

struct CheckpointFlags {
  FleetFlags fleet;
  std::string name;
  std::vector<std::string> metadata;  // "KEY=VALUE".
  bool incremental = false;
  bool automatic = false;
  bool json = false;
};

absl::Status RunCheckpointSave(const CheckpointFlags& flags);
absl::Status RunCheckpointRestore(const CheckpointFlags& flags);
absl::Status RunCheckpointList(const CheckpointFlags& flags);

struct ExportFlags {
  FleetFlags fleet;
  std::string checkpoint;  // A checkpoint's folder, to read instead of a running fleet.
  std::string table;
  std::string state;
  std::string out;
  std::string part_config;  // If given, the rows are in the order of the user's own nodes or edges.
  std::string type;
};

absl::Status RunExport(const ExportFlags& flags);

struct ImportFlags {
  FleetFlags fleet;
  std::string table;
  std::string state;
  std::string in;
  std::string tensor;  // In that file. The default is the one that an export would have written.
};

absl::Status RunImport(const ImportFlags& flags);

struct ProbeFlags {
  FleetFlags fleet;
  std::string out;
  double seconds = 0.5;
  int pairs_at_once = 0;  // 0 means as many as share no machine.
};

absl::Status RunProbe(const ProbeFlags& flags);

struct BenchFlags {
  FleetFlags fleet;  // With no ip_config, the benchmark starts its own fleet.
  bool json = false;
  int partitions = 2;
  int64_t rows = 1'000'000;
  int width = 128;
  double seconds = 2;
  bool backups = false;
  int clients = 0;  // If not 0, it measures so many through a failover.
};

absl::Status RunBench(const BenchFlags& flags);

}  // namespace rowfleet
