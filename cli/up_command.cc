#include <algorithm>
#include <vector>

#include "base/status.h"
#include "base/text_file.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "cli/supervisor.h"
#include "net/host.h"
#include "server/views/coordinator.h"
#include "server/views/own_coordinator.h"

namespace rowfleet {
namespace {

// With the flags that a server and a coordinator share.
std::vector<std::string> CommandFor(const std::string& program, const char* verb,
                                    const ServeFlags& flags) {
  std::vector<std::string> command = {program, verb};
  if (!flags.fleet.token_file.empty())
    command.push_back(Cat("--token-file=", flags.fleet.token_file));
  command.emplace_back(flags.insecure ? "--insecure" : "--insecure=false");
  return command;
}

Supervisor::Task ServerTask(const std::string& program, const ServeFlags& flags, int id) {
  std::vector<std::string> command = CommandFor(program, "server", flags);
  command.insert(command.end(),
                 {Cat("--server-id=", id), Cat("--copies=", flags.fleet.copies),
                  Cat("--min-copies=", flags.min_copies), Cat("--num-clients=", flags.num_clients),
                  Cat("--client-timeout=", flags.client_timeout_seconds),
                  Cat("--threads=", flags.threads), Cat("--max-memory=", flags.max_memory),
                  Cat("--device=", flags.device), Cat("--bandwidth=", flags.bandwidth)});
  for (const std::string& plugin : flags.plugins) command.push_back(Cat("--plugin=", plugin));
  for (const auto& [flag, value] :
       {std::pair("--config", flags.fleet.config), std::pair("--ip-config", flags.fleet.ip_config),
        std::pair("--part-config", flags.part_config), std::pair("--bind", flags.bind),
        std::pair("--coordinator", flags.coordinator)}) {
    if (!value.empty()) {
      command.push_back(Cat(flag, "=", value));
    } else if (!flags.fleet.config.empty()) {
      command.insert(command.end(), {flag, ""});  // It may override the file's.
    }
  }
  if (flags.fleet.copies > 1) command.emplace_back("--supervised");
  return {Cat("server ", id), command};
}

// --partitions writes over the file of a local fleet that has ended, and over nothing else.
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
    if (here.IsNamed(fleet.servers[id].host)) server_ids.push_back(id);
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
    std::vector<std::string> command = CommandFor(program, "coordinator", flags);
    command.insert(command.end(), {Cat("--bind=", address.ToString()), Cat("--state=", state)});
    tasks.push_back({"the coordinator", command, /*is_helper=*/true});
    flags.coordinator = DefaultCoordinator(fleet).ToString();
  }
  for (const int id : server_ids) tasks.push_back(ServerTask(program, flags, id));
  absl::Status status = Supervisor(std::move(tasks), fleet.copies > 1).Run(signals, own.parent);
  // After an error it may be the state of another run of the same fleet.
  if (status.ok() && !state.empty() && std::ssize(server_ids) == fleet.size()) {
    RemoveCoordinatorState(state);
  }
  return status;
}

}  // namespace rowfleet
