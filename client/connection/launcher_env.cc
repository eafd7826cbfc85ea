#include "client/connection/launcher_env.h"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <limits>

#include "base/status.h"
#include "net/host/host.h"
#include "net/wire/session_protocol.h"

namespace rowfleet {
namespace {

struct Launcher {
  const char* rank;
  const char* world_size;
  std::array<const char*, 3> run;  // These variables together identify one run.
};

// The innermost launcher comes first, as torchrun is often started by one of the others. Slurm's
// step size is set only under srun, so a plain batch script is not mistaken for rank 0 of many.
// torchrun's restart count is no part of the name, as each node counts only its own failures.
constexpr std::array<Launcher, 3> kLaunchers = {{
    {"RANK", "WORLD_SIZE", {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"}},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
    {"SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"}},
}};

constexpr const Launcher& kTorchrun = kLaunchers.front();
constexpr const Launcher& kSlurm = kLaunchers.back();

// Every program in a shell from `srun --pty` inherits the variables of task 0. So do the tasks of
// an srun that is started in it, but those have no terminal.
bool IsInSlurmsInteractiveShell(const Environment& env) {
  if (!env("SLURM_PTY_PORT") || env(kSlurm.rank) != "0") return false;
  const std::optional<int64_t> task = ParseInteger(env("SLURM_TASK_PID").value_or(""));
  if (!task) return true;
  if (*task == getpid()) return false;
  std::error_code unknown;
  const std::string input = std::filesystem::read_symlink(Cat("/proc/", *task, "/fd/0"), unknown);
  if (!unknown && !input.starts_with("/dev/pts/")) return false;
  // A shell that runs a script has its name among its arguments.
  std::ifstream command(Cat("/proc/", *task, "/cmdline"));
  std::string word;
  for (bool first = true; std::getline(command, word, '\0'); first = false) {
    if (!first && !word.starts_with('-')) return false;
  }
  return true;
}

bool HasStarted(const Launcher& launcher, const Environment& env) {
  return env(launcher.rank) && env(launcher.world_size) &&
         (&launcher != &kSlurm || !IsInSlurmsInteractiveShell(env));
}

absl::StatusOr<int> ReadNumber(const char* name, const Environment& env) {
  const std::string text = env(name).value_or("");
  const std::optional<int64_t> number = ParseInteger(text);
  if (!number || *number < 0 || *number > std::numeric_limits<int>::max()) {
    return InvalidArgument("the variable ", name, " is ", Quote(text),
                           ", not a number of 0 or more");
  }
  return static_cast<int>(*number);
}

std::string RunName(const Launcher& launcher, const Environment& env) {
  std::string name;
  for (const char* variable : launcher.run) {
    const std::optional<std::string> part = variable == nullptr ? std::nullopt : env(variable);
    if (part) name += Cat(name.empty() ? "" : "/", *part);
  }
  return name;
}

int StatedWorldSize(const ClientOptions& options) {
  if (options.world_size != 0) return options.world_size;
  for (const auto& [role, size] : options.roles) {
    if (CanonicalRole(role) == CanonicalRole(options.role)) return size;
  }
  return 0;
}

}  // namespace

absl::StatusOr<ClientOptions> WithLauncherIdentity(ClientOptions options, const Environment& env) {
  if (options.observer) return options;
  if (options.job.empty()) options.job = env("ROWFLEET_JOB").value_or("");
  if (options.role.empty()) options.role = env("ROWFLEET_ROLE").value_or("");
  for (const Launcher& launcher : kLaunchers) {
    if (!HasStarted(launcher, env)) continue;
    if (options.job.empty()) options.job = RunName(launcher, env);
    RF_ASSIGN_OR_RETURN(const int launched, ReadNumber(launcher.world_size, env));
    // If the user states another world size, the launcher's rank does not apply either.
    if (const int stated = StatedWorldSize(options); stated != 0 && stated != launched) break;
    options.world_size = launched;
    if (!options.rank) {
      RF_ASSIGN_OR_RETURN(options.rank, ReadNumber(launcher.rank, env));
    }
    break;
  }
  return options;
}

v1::Join::JobAliases JobAliasesOf(const ClientOptions& given, const Environment& env) {
  v1::Join::JobAliases aliases;
  const std::string master = env("MASTER_ADDR").value_or("");
  if (given.observer || !given.job.empty() || !env("ROWFLEET_JOB").value_or("").empty() ||
      !HasStarted(kTorchrun, env) || master.empty()) {
    return aliases;
  }
  const auto add = [&](google::protobuf::RepeatedPtrField<std::string>& list,
                       const std::string& host) {
    std::string alias = Cat(env("TORCHELASTIC_RUN_ID").value_or(""), "/", host, "/",
                            env("MASTER_PORT").value_or(""));
    if (list.size() < int{kMaxJobAliases / 2} && CheckName("alias", alias).ok())
      list.Add(std::move(alias));
  };
  const std::vector<std::string> ips = Resolve(master).value_or(std::vector<std::string>());
  const ThisHost here;
  if (std::ranges::none_of(ips, [&](const std::string& ip) { return here.HasIp(ip); })) {
    add(*aliases.mutable_names(), master);
    for (const std::string& ip : ips) add(*aliases.mutable_names(), ip);
    return aliases;
  }
  add(*aliases.mutable_names(), LoopbackIdentity());
  if (aliases.names().empty()) return aliases;
  add(*aliases.mutable_names_elsewhere(), master);
  for (const std::string& ip : ips) add(*aliases.mutable_names_elsewhere(), ip);
  for (const std::string& ip : here.ips()) {
    if (!IsLoopback(ip) && !ip.starts_with("fe80:")) add(*aliases.mutable_names_elsewhere(), ip);
  }
  return aliases;
}

}  // namespace rowfleet
