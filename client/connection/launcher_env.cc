#include "client/connection/launcher_env.h"

#include <array>
#include <limits>

#include "base/status.h"
#include "net/wire/session_protocol.h"

namespace rowfleet {
namespace {

struct Launcher {
  const char* rank;
  const char* world_size;
  std::array<const char*, 4> run;  // These variables together identify one run.
};

// The innermost launcher comes first, as torchrun is often started by one of the others. Slurm's
// step size is set only under srun, so a plain batch script is not mistaken for rank 0 of many.
constexpr std::array<Launcher, 3> kLaunchers = {{
    {"RANK",
     "WORLD_SIZE",
     {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"}},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
    {"SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"}},
}};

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
    if (!env(launcher.rank) || !env(launcher.world_size)) continue;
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

}  // namespace rowfleet
