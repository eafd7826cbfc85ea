#include <memory>

#include "cli/flags/fleet_command.h"
#include "rowfleet/policy.h"

namespace rowfleet {
namespace {

void AddCopiesFlag(CLI::App& command, int& copies) {
  command
      .add_option("--copies,--num-servers", copies,
                  "Copies of each partition, and so servers on each machine")
      ->envname("DGL_NUM_SERVER")
      ->check(CLI::Range(1, kMaxCopies))
      ->capture_default_str();
}

void AddDoorFlags(CLI::App& command, auto& flags) {
  command.add_flag("--insecure", flags.insecure, "With no token, admit callers from any host");
  command.add_flag("--mutual-tls", flags.mutual_tls,
                   "Admit only callers with a certificate that --tls-ca has signed");
}

void AddEtcdFlags(CLI::App& command, TlsOptions& tls) {
  command
      .add_option("--etcd-ca", tls.ca, "Call etcd over TLS, and trust these (default: --tls-ca)")
      ->type_name("FILE");
  command.add_option("--etcd-cert", tls.cert, "With --etcd-ca: the certificate to show etcd")
      ->type_name("FILE");
  command.add_option("--etcd-key", tls.key, "The key of that")->type_name("FILE");
}

void AddFailoverFlags(CLI::App& command, ServeFlags& flags) {
  const auto add_seconds = [&](const char* name, double& seconds, const char* help) {
    command.add_option(name, seconds, help)->check(Seconds())->capture_default_str();
  };
  add_seconds("--lease", flags.lease_seconds, "A killed server is replaced after about so long");
  add_seconds("--failure-timeout", flags.failure_timeout_seconds,
              "A server that is silent for so long is replaced");
  add_seconds("--max-lag", flags.max_lag_seconds, "A backup that is so far behind is removed");
  add_seconds("--rebalance-after", flags.rebalance_after_seconds,
              "A primary moves back to its first server so long after that rejoins; 0 for never");
  add_seconds("--handover-timeout", flags.handover_timeout_seconds,
              "A last copy that is told to stop waits so long for another to catch up");
  command
      .add_option("--log-tail", flags.log_tail,
                  "The most writes to keep for a backup that is away (default: 256M)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description("SIZE"));
}

void AddCoordinatorFlags(CLI::App& command, CoordinatorFlags& flags) {
  AddFleetFlags(command, flags.fleet)->description("Listen where this fleet looks by default");
  AddCopiesFlag(command, flags.fleet.copies);
  command.add_option("--bind", flags.bind, "Listen on this host:port");
  AddDoorFlags(command, flags);
  command.add_option("--state", flags.state, "Its file (default: in ~/.local/state/rowfleet)");
  command
      .add_option("--ends-with", flags.ends_with,
                  "End once all servers given so, as host:port, have ended")
      ->allow_extra_args(false);
}

void AddStatusFlags(CLI::App& command, StatusFlags& flags) {
  AddFleetFlags(command, flags.fleet);
  command.add_flag("--json", flags.json, "Print JSON");
  CLI::Option* watch =
      command.add_flag("--watch", flags.watch, "Report again and again, with rates");
  command.add_option("--wait", flags.wait_seconds, "Wait for the whole fleet, or else fail")
      ->check(Seconds())
      ->excludes(watch);
  command.add_option("--interval", flags.interval_seconds, "Between the reports of a watch")
      ->check(Seconds() & CLI::Range(0.05, 3600.0))
      ->needs(watch)
      ->capture_default_str();
  command.add_option("--count", flags.count, "End a watch after so many reports")
      ->check(CLI::Range(1, 1 << 30))
      ->needs(watch);
}

void AddBenchFlags(CLI::App& command, BenchFlags& flags) {
  CLI::Option* ip_config = AddFleetFlags(command, flags.fleet);
  ip_config->description("Measure this running fleet, rather than start one");
  command.add_flag("--json", flags.json, "Print JSON");
  command.add_option("--partitions", flags.partitions, "Servers to start")
      ->check(CLI::Range(1, 256))
      ->excludes(ip_config, "--config")
      ->capture_default_str();
  command
      .add_flag("--backups", flags.backups,
                "Measure what a backup costs, and how long failover, rejoin and a save take")
      ->excludes(ip_config, "--config", "--partitions");
  command
      .add_option("--clients", flags.clients, "Measure so many client processes through a failover")
      ->check(CLI::Range(1, 10'000))
      ->excludes(ip_config, "--config", "--partitions", "--backups");
  command.add_option("--rows", flags.rows, "Rows in the table (with --backups, twice the default)")
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 40))
      ->capture_default_str();
  command.add_option("--width", flags.width, "float32 elements in a row")
      ->check(CLI::Range(1, 4096))
      ->capture_default_str();
  command.add_option("--seconds", flags.seconds, "Time for each line of the result")
      ->check(Seconds())
      ->capture_default_str();
}

void AddProbeFlags(CLI::App& command, ProbeFlags& flags) {
  AddFleetFlags(command, flags.fleet);
  command.add_option("--out", flags.out, "Write the network file here (default: standard output)")
      ->type_name("FILE");
  command.add_option("--seconds", flags.seconds, "Time for each link")
      ->check(Seconds() & CLI::Range(0.01, 60.0))
      ->capture_default_str();
  command
      .add_option("--pairs-at-once", flags.pairs_at_once,
                  "1 where links share a wire (default: all that share no machine)")
      ->check(CLI::Range(1, kMaxPartitions));
}

absl::StatusOr<int> OnlyServerOn(const std::string& name, const FleetFlags& flags) {
  RF_ASSIGN_OR_RETURN(const FleetConfig fleet, flags.Fleet());
  RF_ASSIGN_OR_RETURN(const Address address, Annotate(Address::Parse(name), "--host"));
  const auto count = std::ranges::count(fleet.servers, address.host, &Address::host);
  if (count != 1) {
    return InvalidArgument("the fleet has ", count, " servers with the host ", Quote(name),
                           ", and --host needs one; give a --server-id instead");
  }
  return static_cast<int>(std::ranges::find(fleet.servers, address.host, &Address::host) -
                          fleet.servers.begin());
}

void AddServingCommands(CLI::App& app, absl::Status& status) {
  FleetCommand<ServeFlags> server{*app.add_subcommand("server", "Run one server")};
  AddServeFlags(server.app, *server.flags);
  AddServerIdFlag(server.app, *server.flags);
  const CLI::Option* supervised = server.app.add_flag("--supervised")->group("");
  const CLI::Option* host =
      server.app.add_option("--host")
          ->description("In place of --server-id: the name under which the fleet lists it")
          ->type_name("NAME")
          ->excludes("--server-id");
  server.OnParsed(Fleet::kRequired, status, [=](ServeFlags flags) {
    if (host->count() > 0) {
      RF_ASSIGN_OR_RETURN(flags.server_id, OnlyServerOn(host->as<std::string>(), flags.fleet));
    }
    if (!flags.server_id) throw CLI::RequiredError("--server-id");
    return ExitWith(RunServer(flags, supervised->count() > 0));
  });

  FleetCommand<ServeFlags> up{*app.add_subcommand("up", "Run and supervise this host's servers")};
  AddServeFlags(up.app, *up.flags);
  const auto own = std::make_shared<UpFlags>();
  up.app.add_option("--parent", own->parent,
                    "The pid of the program that starts it, to end when that does");
  up.app
      .add_option("--partitions", own->partitions,
                  "First write the ip_config, with free loopback ports")
      ->check(CLI::Range(1, kMaxPartitions));
  up.app.add_option("--host", own->host, "Run only the servers that the ip_config lists so");
  up.OnParsed(Fleet::kRequired, status,
              [=](const ServeFlags& flags) { return RunUp(flags, *own); });

  FleetCommand<CoordinatorFlags> coordinator{
      *app.add_subcommand("coordinator", "Keep the views of fleets with backups")};
  AddCoordinatorFlags(coordinator.app, *coordinator.flags);
  coordinator.OnParsed(Fleet::kOptional, status, RunCoordinator);
}

void AddAskingCommands(CLI::App& app, absl::Status& status) {
  FleetCommand<VerifyFlags> verify{
      *app.add_subcommand("verify", "Check that the copies of a live fleet are equal")};
  AddFleetFlags(verify.app, verify.flags->fleet);
  verify.OnParsed(Fleet::kRequired, status, RunVerify);

  FleetCommand<StatusFlags> show{*app.add_subcommand("status", "Show the servers and the tables")};
  AddStatusFlags(show.app, *show.flags);
  show.OnParsed(Fleet::kRequired, status, RunStatus);

  FleetCommand<HealthFlags> health{
      *app.add_subcommand("health", "Fail unless one server or coordinator is alive")};
  health.app.add_option("address", health.flags->address, "Its host[:port]")->required();
  health.app.add_flag("--in-sync", health.flags->in_sync, "And is a primary or a backup");
  health.app.remove_option(AddFleetFlags(health.app, health.flags->fleet));
  health.OnParsed(Fleet::kOptional, status, RunHealth);

  FleetCommand<ProbeFlags> probe{
      *app.add_subcommand("probe", "Measure the links between a running fleet's machines")};
  AddProbeFlags(probe.app, *probe.flags);
  probe.OnParsed(Fleet::kRequired, status, RunProbe);

  FleetCommand<BenchFlags> bench{
      *app.add_subcommand("bench", "Measure a fleet beside a bare socket and bare memory")};
  AddBenchFlags(bench.app, *bench.flags);
  bench.OnParsed(Fleet::kOptional, status, [&command = bench.app](BenchFlags flags) {
    if (flags.backups && command.count("--rows") == 0) flags.rows *= 2;
    return RunBench(flags);
  });
}

}  // namespace

void AddServeFlags(CLI::App& command, ServeFlags& flags) {
  AddFleetFlags(command, flags.fleet);
  AddCopiesFlag(command, flags.fleet.copies);
  command
      .add_option("--min-copies", flags.min_copies, "Refuse writes that fewer copies would hold")
      ->check(CLI::Range(1, kMaxCopies))
      ->capture_default_str();
  command
      .add_option("--coordinator", flags.coordinator,
                  "The view store: host:port, or etcd://host:port,... (default: start one)")
      ->envname("ROWFLEET_COORDINATOR");
  AddFailoverFlags(command, flags);
  command.add_option("--bind", flags.bind, "Listen on this host[:port], not the ip_config's");
  AddDoorFlags(command, flags);
  AddEtcdFlags(command, flags.etcd_tls);
  command
      .add_option("--metrics-port", flags.metrics_port,
                  "Serve Prometheus's metrics here; a host's further servers take the next ports")
      ->check(CLI::Range(0, 65535));
  command
      .add_option("--num-clients", flags.num_clients,
                  "Deal out ranks once this many clients have come, and end when they have left")
      ->check(CLI::Range(0, 1 << 20));
  command
      .add_option("--client-timeout", flags.client_timeout_seconds,
                  "A client that is silent for so long is dead")
      ->check(Seconds())
      ->capture_default_str();
  command
      .add_option("--handler-timeout", flags.handler_timeout_seconds,
                  "Calls that need a C++ handler fail once it has run for so long")
      ->check(Seconds())
      ->capture_default_str();
  command.add_option("--threads", flags.threads, "For the reduction core (default: one a core)")
      ->check(CLI::Range(0, 4096));
  command
      .add_option("--max-memory", flags.max_memory,
                  "The most that a server's tables take, as in 16G")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description("SIZE"));
  command.add_option("--max-tables", flags.max_tables, "The most tables at one time")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
  command.add_option("--max-clients", flags.max_clients, "The most clients at one time")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
  command.add_option("--device", flags.device, "Where tables live unless they say: cpu or cuda:N")
      ->envname("ROWFLEET_DEVICE")
      ->capture_default_str();
  command.add_option("--bandwidth", flags.bandwidth,
                     "A server's Gbit/s, for its share of an all-reduce");
  command.add_option("--plugin", flags.plugins, "A shared library of handlers; may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command
      .add_option("--part-config", flags.part_config,
                  "Serve the graph that this JSON of DGL's, or of rowfleet partition, describes")
      ->type_name("FILE");
  command
      .add_option("--checkpoint-dir", flags.checkpoint_dir, "A directory that all servers share")
      ->type_name("DIR");
  command
      .add_option("--checkpoint-every", flags.checkpoint_every_seconds,
                  "Save one after each such pause")
      ->check(Seconds());
  command
      .add_option("--keep-checkpoints", flags.keep_checkpoints,
                  "Of those with no name, keep only the last so many")
      ->check(CLI::Range(0, 1 << 20));
  command.add_flag("--checkpoint-incremental", flags.checkpoint_incremental,
                   "Automatic checkpoints have only the rows that have changed");
  command
      .add_option("--checkpoint-timeout", flags.checkpoint_timeout_seconds,
                  "A save fails once its directory has made no progress for so long")
      ->check(Seconds())
      ->capture_default_str();
  command
      .add_option("--checkpoint-buffer", flags.checkpoint_buffer,
                  "The most memory for rows that are pushed during a save (default: half of the "
                  "server's tables)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description("SIZE"));
  command
      .add_option("--restore", flags.restore,
                  "Start from this checkpoint, or from the latest, if there is one")
      ->type_name("NAME|latest");
  command
      .add_option("--restore-part-config", flags.restore_part_config,
                  "The JSON of a checkpoint's own partitioning of the graph, if it has moved")
      ->type_name("FILE");
  command
      .add_option(
          "--restore-ids", flags.restore_ids,
          "In a checkpoint of another partitioning: whose ids a table has, as in emb=node~user")
      ->type_name("TABLE=TYPE|none")
      ->allow_extra_args(false);
}

void AddServerIdFlag(CLI::App& command, ServeFlags& flags) {
  command.add_option("--server-id", flags.server_id,
                     "Its line in the ip_config, from 0, times the copies, plus its copy");
}

void AddFleetCommands(CLI::App& app, absl::Status& status) {
  AddServingCommands(app, status);
  AddAskingCommands(app, status);
}

}  // namespace rowfleet
