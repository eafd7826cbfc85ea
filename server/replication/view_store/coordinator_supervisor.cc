#include "server/replication/view_store/coordinator_supervisor.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_split.h"
#include "base/log.h"
#include "base/status.h"
#include "net/host/host.h"

namespace rowfleet {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::string> FindRowfleet(const ServerOptions& options) {
  if (!options.program.empty()) {
    if (access(options.program.c_str(), X_OK) == 0) return options.program;
    return ErrnoError("cannot run ", Quote(options.program));
  }
  std::vector<std::string> folders = absl::StrSplit(GetEnv("PATH").value_or(""), ':');
  folders.insert(folders.begin(), fs::path(OwnExecutable().value_or("")).parent_path());
  for (const std::string& folder : folders) {
    const std::string path = folder + "/rowfleet";
    std::error_code ignored;
    if (folder.starts_with('/') && fs::is_regular_file(path, ignored) &&
        access(path.c_str(), X_OK) == 0) {
      return path;
    }
  }
  return NotFound("the program rowfleet is neither beside this one nor on PATH; give its path as",
                  " `program`, or name a running `coordinator`");
}

}  // namespace

absl::StatusOr<std::string> DefaultStatePath(const Address& coordinator) {
  const std::string folder =
      GetEnv("XDG_STATE_HOME").value_or(GetEnv("HOME").value_or(".") + "/.local/state") +
      "/rowfleet";
  std::error_code error;
  fs::create_directories(folder, error);
  if (error || access(folder.c_str(), W_OK) != 0) {
    return FailedPrecondition("cannot keep the coordinator's state in ", Quote(folder),
                              "; set XDG_STATE_HOME to a folder that can be written");
  }
  return Cat(folder, "/coordinator-", coordinator.host, "-", coordinator.port);
}

absl::StatusOr<Address> OwnCoordinatorAddress(const FleetConfig& fleet, const std::string& bind) {
  Address address = DefaultCoordinator(fleet);
  if (address.port > 65535) return InvalidArgument("no port is left for the coordinator");
  if (bind.empty()) return address;
  RF_ASSIGN_OR_RETURN(const Address bound, Annotate(Address::Parse(bind), "--bind"));
  address.host = bound.host;
  return address;
}

std::vector<std::string> TlsArguments(const TlsOptions& tls) {
  std::vector<std::string> arguments;
  for (const auto& [flag, value] : {std::pair("--tls-ca=", tls.ca),
                                    {"--tls-cert=", tls.cert},
                                    {"--tls-key=", tls.key},
                                    {"--tls-name=", tls.name}}) {
    if (!value.empty()) arguments.push_back(flag + value);
  }
  return arguments;
}

absl::StatusOr<std::unique_ptr<CoordinatorSupervisor>> CoordinatorSupervisor::Start(
    const ServerOptions& options, const std::string& token) {
  RF_ASSIGN_OR_RETURN(const Address address, OwnCoordinatorAddress(options.fleet, options.bind));
  RF_ASSIGN_OR_RETURN(const std::string program, FindRowfleet(options));
  RF_ASSIGN_OR_RETURN(const std::string state, DefaultStatePath(DefaultCoordinator(options.fleet)));
  Subprocess::Options command{
      {program, "coordinator", Cat("--bind=", address.ToString()), Cat("--state=", state)},
      {Cat("ROWFLEET_TOKEN=", token), "ROWFLEET_TOKEN_FILE="}};
  if (options.insecure) command.arguments.emplace_back("--insecure");
  if (options.mutual_tls) command.arguments.emplace_back("--mutual-tls");
  std::ranges::move(TlsArguments(options.tls), std::back_inserter(command.arguments));
  for (const Address& server : options.fleet.servers) {
    command.arguments.push_back(Cat("--ends-with=", server.ToString()));
  }
  return std::unique_ptr<CoordinatorSupervisor>(
      new CoordinatorSupervisor(address, std::move(command)));
}

Duration CoordinatorSupervisor::Supervise() {
  if (absl::IsAlreadyExists(BindTcp(address_).status())) return std::chrono::seconds(1);
  if (const absl::Status status = Subprocess::StartDetached(command_); !status.ok()) {
    LogWarning("cannot start the coordinator: ", status.message());
  }
  return std::chrono::seconds(2);
}

}  // namespace rowfleet
