#include <algorithm>
#include <vector>

#include "base/status.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/seconds.h"
#include "cli/serve_arguments.h"
#include "cli/signals.h"
#include "cli/supervisor.h"
#include "net/host/host.h"
#include "net/wire/protocol.h"
#include "server/replication/view_store/coordinator.h"
#include "server/replication/view_store/coordinator_supervisor.h"

namespace rowfleet {
namespace {

Supervisor::Task ServerTask(const std::string& program, const ServeFlags& flags, int id) {
  std::vector<std::string> command = ServeArguments("server", flags);
  command.insert(command.begin(), program);
  command.push_back(Cat("--server-id=", id));
  if (flags.fleet.copies > 1) command.emplace_back("--supervised");
  return {Cat("server ", id), command};
}

// --partitions may overwrite only an empty file, or the ip_config of a local fleet that has ended.
absl::Status CheckMayOverwrite(const std::string& path) {
  const std::string text = ReadFile(path).value_or("");
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) return absl::OkStatus();
  const std::string refusal = Cat("--partitions would overwrite ", Quote(path));
  const absl::StatusOr<FleetConfig> old = FleetConfig::Parse(text);
  const auto is_local = [](const Address& server) {
    return server.host == "localhost" || IsLoopback(server.host);
  };
  if (!old.ok() || !std::ranges::all_of(old->servers, is_local)) {
    return AlreadyExists(refusal, ", which is not a loopback fleet's ip_config; name another file");
  }
  for (const Address& server : old->servers) {
    if (absl::IsAlreadyExists(BindTcp(server).status())) {
      return AlreadyExists(refusal, ", whose port ", server.port,
                           " is in use; stop that fleet, or name another file");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunUp(ServeFlags flags, const UpFlags& own) {
  const sigset_t signals = BlockStopSignals({SIGCHLD});
  const std::string& path =
      flags.fleet.ip_config.empty() ? flags.fleet.config : flags.fleet.ip_config;
  LoopbackFleet reserved;
  if (own.partitions > 0) {
    if (flags.fleet.ip_config.empty())
      return InvalidArgument("--partitions needs an --ip-config to write");
    RF_RETURN_IF_ERROR(CheckMayOverwrite(path));
    RF_ASSIGN_OR_RETURN(reserved, LoopbackFleet::Reserve(own.partitions, flags.fleet.copies));
    RF_RETURN_IF_ERROR(WriteFile(path, reserved.config.ToString()));
  }
  RF_ASSIGN_OR_RETURN(const FleetConfig fleet, flags.fleet.Fleet());
  const ThisHost here;
  std::vector<int> server_ids;
  for (int id = 0; id < fleet.size(); ++id) {
    const std::string& host = fleet.servers[id].host;
    if (own.host.empty() ? here.IsNamed(host) : host == own.host) server_ids.push_back(id);
  }
  if (server_ids.empty() && !own.host.empty()) {
    return NotFound("no server in ", Quote(path), " has the host ", Quote(own.host));
  }
  if (server_ids.empty()) {
    return FailedPrecondition("no server in ", Quote(path),
                              " has an address of this host; if one is",
                              " forwarded here, run rowfleet server --server-id N --bind 0.0.0.0");
  }
  RF_ASSIGN_OR_RETURN(const std::string program, OwnExecutable());
  std::vector<Supervisor::Task> tasks;
  std::string state;
  if (fleet.copies > 1 && flags.coordinator.empty() && server_ids.front() == 0) {
    RF_ASSIGN_OR_RETURN(const Address address, OwnCoordinatorAddress(fleet, flags.bind));
    RF_ASSIGN_OR_RETURN(state, DefaultStatePath(DefaultCoordinator(fleet)));
    std::vector<std::string> command = {program, "coordinator", Cat("--bind=", address.ToString()),
                                        Cat("--state=", state)};
    if (flags.insecure) command.emplace_back("--insecure");
    if (flags.mutual_tls) command.emplace_back("--mutual-tls");
    std::ranges::move(TlsArguments(flags.fleet.tls), std::back_inserter(command));
    if (const std::string& file = flags.fleet.token_file; !file.empty())
      command.push_back(Cat("--token-file=", file));
    tasks.push_back({"the coordinator", command, /*is_helper=*/true});
    flags.coordinator = DefaultCoordinator(fleet).ToString();
  }
  for (const int id : server_ids) tasks.push_back(ServerTask(program, flags, id));
  // A last copy waits for a successor, and then saves a checkpoint, before it stops.
  const Duration grace = FromSeconds(flags.handover_timeout_seconds) +
                         (flags.checkpoint_dir.empty() ? std::chrono::seconds(10) : kLongestChange);
  absl::Status status =
      Supervisor(std::move(tasks), fleet.copies > 1, grace).Run(signals, own.parent);
  // After an error the state file is kept, as it may belong to another run of the same fleet.
  if (status.ok() && !state.empty() && std::ssize(server_ids) == fleet.size()) {
    RemoveCoordinatorState(state);
  }
  return status;
}

}  // namespace rowfleet
