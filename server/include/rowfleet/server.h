// A server, embedded in your own program.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "rowfleet/fleet_config.h"
#include "rowfleet/partition_book.h"
#include "rowfleet/plugin.h"
#include "rowfleet/table_spec.h"
#include "rowfleet/tensor.h"
#include "rowfleet/tls.h"

namespace rowfleet {

// A table that exists, with your rows in it, before the first client is let in. Every server of
// the fleet is given the same specs.
struct PreloadedTable {
  TableSpec spec;

  // Called on a thread of the server's, for one run of its shard after another, once all servers
  // are up. Backups get the rows from their primary, and never call it. It writes the rows of the
  // global ids `ids`, which rise, into `rows`, where the initializer's values already are. An
  // error, or an exception, stops the fleet.
  std::function<absl::Status(std::span<const int64_t> ids, const MutableTensorView& rows)> fill;

  std::string origin = {};  // Where the table comes from, for errors to name.

  // For a keyed table, in place of `fill`. It is called once, and gives `add` the keys and their
  // rows, a few MB at a time. The server keeps those of its own partition, and of a key that
  // repeats the last row. More keys than its share of the capacity are an error.
  using AddRows =
      std::function<absl::Status(std::span<const int64_t> keys, const TensorView& rows)>;
  std::function<absl::Status(const AddRows& add)> load = {};
};

// The partitioned graph that a server holds. AddPartConfig() fills it in.
struct ServedGraph {
  std::string part_config;  // An absolute path.
  std::string numbering = {};
  std::string name = {};
};

// For restoring a checkpoint onto another partitioning of the same graph.
struct RestoredGraph {
  // The JSON of the checkpoint's partitioning, if that is no longer where it was then.
  std::string part_config = {};
  // For tables that have no policy of the graph, by name: the type whose ids they have, as in
  // "node~user", or "none".
  std::map<std::string, std::string> table_types = {};
};

struct ServerOptions {
  FleetConfig fleet;  // For backups, see FleetConfig::WithCopies().
  int server_id = 0;

  // Where to listen, as "host" or "host:port", if not at the server's address in `fleet`.
  std::string bind = {};

  // Unset, it comes from ROWFLEET_TOKEN or ROWFLEET_TOKEN_FILE. With no token, only callers on
  // this host are admitted, and a fleet over several hosts does not start unless `insecure`.
  std::optional<std::string> token = {};
  bool insecure = false;

  // If not 0, ranks are dealt out once this many clients have come, and the fleet ends when they
  // have left. Server 0's value counts, here and in `client_timeout`.
  int num_clients = 0;
  // A client that is silent for so long is dead.
  std::chrono::milliseconds client_timeout = std::chrono::seconds(60);

  int threads = 0;          // For the reduction core. 0 means one for each core.
  uint64_t max_memory = 0;  // In bytes, for tables. 0 leaves it to the host and the cgroup.

  // "cpu" or "cuda:N": where a table lives unless its spec says otherwise.
  std::string device = "cpu";

  // The bandwidth of this server's network in Gbit/s, or 0 if it is unknown. Rounds of the strategy
  // `server` are spread by it.
  double bandwidth = 0;

  // Code that clients may name as a table's handler, and the paths of plugins that have more.
  // Every server of the fleet is given the same.
  CustomHandlers handlers = {};
  std::vector<std::string> plugins = {};

  std::optional<PartitionBook> book = {};
  std::vector<PreloadedTable> tables = {};

  // A write that fewer copies would hold is refused. Every server is given the same.
  int min_copies = 1;

  // With several copies, where the views are kept: "HOST:PORT" of a `rowfleet coordinator`, or
  // "etcd://HOST[:PORT],...[/PREFIX]". Every server is given the same. If it is empty, server 0
  // starts a coordinator by running `program`, or else the `rowfleet` that is beside the running
  // program or on PATH.
  std::string coordinator = {};
  std::string program = {};

  // A directory that exists, on storage that all servers share. It is for this fleet alone.
  std::string checkpoint_dir = {};
  // If above 0, the pause from the end of one automatic save to the next.
  std::chrono::milliseconds checkpoint_every = {};
  // If above 0, it keeps so many automatic checkpoints, and so many that clients gave no name.
  int keep_checkpoints = 0;
  // A checkpoint to start from, or "latest", with which the fleet starts afresh if there is none.
  // Its tables take the place of preloaded ones of the same names.
  std::string restore = {};

  // With a `ca`, every link is encrypted, and the server needs a certificate, which it also shows
  // to the servers that it calls.
  TlsOptions tls = {};
  // Callers need a certificate that the `ca` has signed. They then need a token only if there is
  // one.
  bool mutual_tls = false;
  // For the link to etcd, if its files are not those of `tls`. No environment variable sets it.
  TlsOptions etcd_tls = {};

  // If not 0, the first server of each host serves Prometheus's metrics on this port, and the
  // others on the ports that follow.
  int metrics_port = 0;

  // The most tables and clients that the fleet has at one time. The values of partition 0's primary
  // count.
  int max_tables = 8192;
  int max_clients = 8192;

  // Requests that need a custom handler fail while one of its calls has run for longer than this.
  std::chrono::milliseconds handler_timeout = std::chrono::seconds(30);

  // Automatic checkpoints have only the rows that have changed.
  bool checkpoint_incremental = false;
  // A save or a restore fails once `checkpoint_dir` has made no progress for so long.
  std::chrono::milliseconds checkpoint_timeout = std::chrono::seconds(30);
  // The most bytes in which a save keeps the old values of rows that are pushed meanwhile. 0 means
  // half of this server's tables, and at least 256 MiB.
  uint64_t checkpoint_buffer = 0;

  // The rest is for a fleet with backups.

  // For how long a backup promises not to take over, and so the pause when a primary is killed.
  std::chrono::milliseconds lease{150};
  // A server that is silent for so long is replaced.
  std::chrono::milliseconds failure_timeout = std::chrono::seconds(3);
  // A backup that is so far behind its primary is removed.
  std::chrono::milliseconds max_lag = std::chrono::seconds(10);
  // The most bytes of writes that a primary keeps for a backup that is away, or is catching up.
  uint64_t log_tail = 256 << 20;
  // A partition's first server becomes its primary again once it has been a backup for so long.
  // With 0 it never does.
  std::chrono::milliseconds rebalance_after = std::chrono::seconds(1);

  std::optional<ServedGraph> graph = {};
  RestoredGraph restored_graph = {};

  // For how long Stop() waits for another copy to catch up, if this one is the last in sync.
  std::chrono::milliseconds handover_timeout{0};
};

// Thread-safe. Destroying it stops it, and its rows are gone. That waits for a custom handler's
// call until the call is five seconds old, and then leaves it running: see docs/handlers.md.
class Server {
 public:
  // Returns once it listens. The fleet forms in the background.
  static absl::StatusOr<std::unique_ptr<Server>> Start(ServerOptions options);

  virtual ~Server() = default;

  // Blocks until Stop() is called or the fleet ends, which is OK, or until the server finds that
  // it cannot be part of the fleet, which is an error.
  virtual absl::Status Wait() = 0;

  // Hands this server's partition to another copy, and makes Wait() return. If there is no other
  // copy, it first saves a checkpoint, provided that it has a `checkpoint_dir`.
  virtual void Stop() = 0;
};

}  // namespace rowfleet
