#include <unistd.h>

#include <atomic>
#include <thread>

#include "base/log.h"
#include "base/log_queue.h"
#include "base/status.h"
#include "base/subprocess.h"
#include "base/system_memory.h"
#include "cli/commands.h"
#include "cli/seconds.h"
#include "cli/signals.h"
#include "cli/supervisor.h"
#include "rowfleet/server.h"
#include "server/runtime/shutdown_signal.h"

namespace rowfleet {

absl::StatusOr<int> RunServer(const ServeFlags& flags, bool supervised) {
  const sigset_t signals = BlockStopSignals();
  LimitMallocArenas();
  ServerOptions options{.server_id = *flags.server_id,
                        .bind = flags.bind,
                        .insecure = flags.insecure,
                        .num_clients = flags.num_clients,
                        .client_timeout = FromSeconds(flags.client_timeout_seconds),
                        .threads = flags.threads,
                        .max_memory = flags.max_memory,
                        .device = flags.device,
                        .bandwidth = flags.bandwidth,
                        .plugins = flags.plugins,
                        .min_copies = flags.min_copies,
                        .coordinator = flags.coordinator,
                        .program = OwnExecutable().value_or(""),
                        .checkpoint_dir = flags.checkpoint_dir,
                        .checkpoint_every = FromSeconds(flags.checkpoint_every_seconds),
                        .keep_checkpoints = flags.keep_checkpoints,
                        .restore = flags.restore,
                        .tls = flags.fleet.tls,
                        .mutual_tls = flags.mutual_tls,
                        .etcd_tls = flags.etcd_tls,
                        .metrics_port = flags.metrics_port,
                        .max_tables = flags.max_tables,
                        .max_clients = flags.max_clients,
                        .handler_timeout = FromSeconds(flags.handler_timeout_seconds),
                        .checkpoint_incremental = flags.checkpoint_incremental,
                        .checkpoint_timeout = FromSeconds(flags.checkpoint_timeout_seconds),
                        .checkpoint_buffer = flags.checkpoint_buffer,
                        .lease = FromSeconds(flags.lease_seconds),
                        .failure_timeout = FromSeconds(flags.failure_timeout_seconds),
                        .max_lag = FromSeconds(flags.max_lag_seconds),
                        .log_tail = flags.log_tail,
                        .rebalance_after = FromSeconds(flags.rebalance_after_seconds),
                        .handover_timeout = FromSeconds(flags.handover_timeout_seconds)};
  RF_ASSIGN_OR_RETURN(options.fleet, flags.fleet.Fleet());
  if (!flags.part_config.empty()) RF_RETURN_IF_ERROR(AddPartConfig(flags.part_config, options));
  options.restored_graph.part_config = flags.restore_part_config;
  for (const std::string& ids : flags.restore_ids) {
    const size_t mark = ids.rfind('=');
    if (mark == std::string::npos)
      return InvalidArgument("--restore-ids ", Quote(ids), " is not TABLE=TYPE or TABLE=none");
    options.restored_graph.table_types[ids.substr(0, mark)] =
        CanonicalPolicyName(ids.substr(mark + 1));
  }
  for (const TableEntry& table : flags.tables) RF_RETURN_IF_ERROR(table.AddTo(options));
  RF_ASSIGN_OR_RETURN(options.token, flags.fleet.Token());
  absl::StatusOr<std::unique_ptr<Server>> started = Server::Start(std::move(options));
  if (absl::IsInvalidArgument(started.status()) && !flags.fleet.config.empty()) {
    return Annotate(started.status(), "with config ", Quote(flags.fleet.config));
  }
  RF_ASSIGN_OR_RETURN(std::unique_ptr<Server> server, std::move(started));

  std::atomic<bool> signalled = false;
  std::thread signal_waiter([&] {
    int signal = 0;
    sigwait(&signals, &signal);
    signalled = true;
    server->Stop();
  });
  absl::Status status = server->Wait();
  const bool ends_by_signal = supervised && signalled;
  kill(getpid(), StopSignal());  // Wakes `signal_waiter`, in case no signal ended the server.
  signal_waiter.join();
  if (status.ok()) LogInfo("server ", *flags.server_id, " is stopping");
  server.reset();
  if (ends_by_signal) {
    StandardErrorQueue().Flush();
    raise(StopSignal());
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  }
  if (supervised && status.GetPayload(kFleetEndedPayload)) {
    StandardErrorQueue().Add(Cat("rowfleet: ", status.message(), "\n"));
    return Supervisor::kFleetHasFailed;
  }
  RF_RETURN_IF_ERROR(status);
  return 0;
}

}  // namespace rowfleet
