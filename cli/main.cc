// The flags of the `rowfleet` program.
#include <CLI/CLI.hpp>
#include <csignal>
#include <exception>
#include <iostream>

#include "cli/commands.h"
#include "rowfleet/fleet_config.h"
#include "rowfleet/policy.h"

namespace rowfleet {
namespace {

constexpr double kYearSeconds = 365 * 24 * 3600;

// CLI::Range lets NaN through.
CLI::Validator Seconds() {
  return {[](const std::string& text) -> std::string {
            char* end = nullptr;
            const double value = std::strtod(text.c_str(), &end);
            if (*end == '\0' && value >= 0 && value <= kYearSeconds) return "";
            return text + " is not a number of seconds, from 0 to a year";
          },
          "SECONDS"};
}

CLI::Option* AddFleetFlags(CLI::App& command, FleetFlags& flags) {
  CLI::Option* ip_config =
      command.add_option("--ip-config", flags.ip_config,
                         "The fleet: a machine to a line, as host, host port or host:port");
  command.add_option(
      "--token-file", flags.token_file,
      "A file with the fleet's token (default: ROWFLEET_TOKEN, ROWFLEET_TOKEN_FILE)");
  return ip_config;
}

void AddCopiesFlag(CLI::App& command, int& copies) {
  command
      .add_option("--copies,--num-servers", copies,
                  "Copies of each partition, and so servers on each machine")
      ->envname("DGL_NUM_SERVER")
      ->check(CLI::Range(1, kMaxCopies))
      ->capture_default_str();
}

void AddCoordinatorFlags(CLI::App& command, CoordinatorFlags& flags) {
  AddFleetFlags(command, flags.fleet)->description("Listen where this fleet looks by default");
  AddCopiesFlag(command, flags.copies);
  command.add_option("--bind", flags.bind, "Listen on this host:port");
  command.add_flag("--insecure", flags.insecure, "With no token, admit callers from any host");
  command.add_option("--state", flags.state, "Its file (default: in ~/.local/state/rowfleet)");
  command
      .add_option("--ends-with", flags.ends_with,
                  "End once all servers given so, as host:port, have ended")
      ->allow_extra_args(false);
}

void AddServeFlags(CLI::App& command, ServeFlags& flags) {
  AddFleetFlags(command, flags.fleet)->required();
  AddCopiesFlag(command, flags.copies);
  command
      .add_option("--min-copies", flags.min_copies, "Refuse writes that fewer copies would hold")
      ->check(CLI::Range(1, kMaxCopies))
      ->capture_default_str();
  command.add_option("--coordinator", flags.coordinator,
                     "The view store: host:port, or etcd://host:port,... (default: start one)");
  command.add_option("--bind", flags.bind, "Listen on this host[:port], not the ip_config's");
  command.add_flag("--insecure", flags.insecure, "With no token, admit callers from any host");
  command
      .add_option("--num-clients", flags.num_clients,
                  "Deal out ranks once this many clients have come, and end when they have left")
      ->check(CLI::Range(0, 1 << 20));
  command
      .add_option("--client-timeout", flags.client_timeout_seconds,
                  "A client that is silent for so long is dead")
      ->check(Seconds())
      ->capture_default_str();
  command.add_option("--threads", flags.threads, "For the reduction core (default: one a core)")
      ->check(CLI::Range(0, 4096));
  command
      .add_option("--max-memory", flags.max_memory,
                  "The most that a server's tables take, as in 16G")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description("SIZE"));
  command.add_option("--device", flags.device, "Where tables live unless they say: cpu or cuda:N")
      ->capture_default_str();
  command.add_option("--plugin", flags.plugins, "A shared library of handlers; may be repeated")
      ->allow_extra_args(false);
}

void AddBenchFlags(CLI::App& command, BenchFlags& flags) {
  CLI::Option* ip_config = AddFleetFlags(command, flags.fleet);
  ip_config->description("Measure this running fleet, rather than start one");
  command.add_flag("--json", flags.json, "Print JSON");
  command.add_option("--partitions", flags.partitions, "Servers to start")
      ->check(CLI::Range(1, 256))
      ->excludes(ip_config)
      ->capture_default_str();
  command
      .add_flag("--backups", flags.backups,
                "Measure what a backup costs, and how long failover and rejoin take")
      ->excludes(ip_config, "--partitions");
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

int Main(int argc, char** argv) {
  CLI::App app("Rowfleet, a distributed parameter server", "rowfleet");
  app.set_version_flag("--version", "rowfleet " ROWFLEET_VERSION);
  app.require_subcommand(1);
  absl::Status status;

  ServeFlags serve;
  int server_id = 0;
  CLI::App& server = *app.add_subcommand("server", "Run one server");
  AddServeFlags(server, serve);
  server
      .add_option("--server-id", server_id,
                  "Its line in the ip_config, from 0, times the copies, plus its copy")
      ->required();
  server.add_flag("--supervised")->group("");
  server.callback([&] { status = RunServer(serve, server_id, server.count("--supervised") > 0); });

  int partitions = 0;
  CLI::App& up = *app.add_subcommand("up", "Run and supervise this host's servers");
  AddServeFlags(up, serve);
  up.add_option("--partitions", partitions, "First write the ip_config, with free loopback ports")
      ->check(CLI::Range(1, kMaxPartitions));
  up.callback([&] { status = RunUp(serve, partitions); });

  CoordinatorFlags store;
  CLI::App& coordinator =
      *app.add_subcommand("coordinator", "Keep the views of fleets with backups");
  AddCoordinatorFlags(coordinator, store);
  coordinator.callback([&] { status = RunCoordinator(store); });

  FleetFlags compared;
  CLI::App& verify =
      *app.add_subcommand("verify", "Check that the copies of a live fleet are equal");
  AddFleetFlags(verify, compared)->required();
  verify.callback([&] { status = RunVerify(compared); });

  StatusFlags show;
  CLI::App& status_command = *app.add_subcommand("status", "Show the servers and the tables");
  AddFleetFlags(status_command, show.fleet)->required();
  status_command.add_flag("--json", show.json, "Print JSON");
  status_command.add_option("--wait", show.wait_seconds, "Wait for the whole fleet, or else fail")
      ->check(Seconds());
  status_command.callback([&] { status = RunStatus(show); });

  BenchFlags measure;
  CLI::App& bench =
      *app.add_subcommand("bench", "Measure a fleet beside a bare socket and bare memory");
  AddBenchFlags(bench, measure);
  bench.callback([&] {
    if (measure.backups && bench.count("--rows") == 0) measure.rows *= 2;
    status = RunBench(measure);
  });

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!status.ok()) std::cerr << "rowfleet: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace rowfleet

int main(int argc, char** argv) {
  // A log line to a closed pipe must not end a server, and a parent may have left SIGCHLD ignored.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  try {
    return rowfleet::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "rowfleet: " << error.what() << '\n';
    return 1;
  }
}
