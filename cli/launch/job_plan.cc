#include "cli/launch/job_plan.h"

#include <sys/random.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "absl/strings/escaping.h"
#include "base/time.h"
#include "cli/seconds.h"
#include "cli/serve_arguments.h"
#include "net/host/host.h"

namespace rowfleet {
namespace {

using Variables = std::map<std::string, std::string>;

absl::StatusOr<std::string> RandomHex(size_t bytes) {
  std::string random(bytes, '\0');
  if (getrandom(random.data(), bytes, 0) != std::ssize(random)) return ErrnoError("getrandom");
  return absl::BytesToHexString(random);
}

std::vector<std::string> ToEnvironment(const Variables& variables) {
  std::vector<std::string> environment;
  for (const auto& [name, value] : variables) environment.push_back(Cat(name, "=", value));
  return environment;
}

// Returns the variables for both servers and trainers. They are passed explicitly, because a login
// over ssh inherits none of this shell's.
absl::StatusOr<Variables> CommonVariables(const ServeFlags& serve, const LaunchFlags& flags) {
  Variables variables;
  for (const char* name :
       {"PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "OMP_NUM_THREADS", "ROWFLEET_LOG"}) {
    if (const std::optional<std::string> value = GetEnv(name)) variables[name] = *value;
  }
  for (const std::string& given : flags.variables) {
    const size_t equals = given.find('=');
    const std::string name = given.substr(0, equals);
    const std::optional<std::string> value =
        equals == std::string::npos ? GetEnv(name.c_str()) : given.substr(equals + 1);
    if (name.empty() || !value) {
      return InvalidArgument("--env ", Quote(given),
                             " is neither NAME=value nor a variable that is set");
    }
    variables[name] = *value;
  }
  // Each host has its own TLS files, so they need not exist on this host.
  const TlsOptions tls = WithEnvironment(serve.fleet.tls);
  for (const auto& [name, path] : {std::pair("ROWFLEET_TLS_CA", tls.ca),
                                   {"ROWFLEET_TLS_CERT", tls.cert},
                                   {"ROWFLEET_TLS_KEY", tls.key}}) {
    if (!path.empty()) variables.emplace(name, std::filesystem::absolute(path));
  }
  if (!tls.name.empty()) variables.emplace("ROWFLEET_TLS_NAME", tls.name);
  RF_ASSIGN_OR_RETURN(const std::optional<std::string> given, serve.fleet.Token());
  RF_ASSIGN_OR_RETURN(std::string token, ResolveToken(given));
  if (token.empty()) {
    RF_ASSIGN_OR_RETURN(token, RandomHex(32));
  }
  variables["ROWFLEET_TOKEN"] = token;
  return variables;
}

// Returns the variables of torchrun and of DGL's launcher that are the same for all trainers.
absl::StatusOr<Variables> JobVariables(const ServeFlags& serve, const LaunchFlags& flags,
                                       const FleetConfig& fleet, size_t hosts, int restarts) {
  RF_ASSIGN_OR_RETURN(const std::string run, RandomHex(8));
  const int64_t world = int64_t{fleet.partitions()} * flags.trainers;
  const std::string ip_config = std::filesystem::absolute(serve.fleet.ip_config);
  Variables variables = {{"ROWFLEET_IP_CONFIG", ip_config},
                         {"WORLD_SIZE", Cat(world)},
                         {"GROUP_WORLD_SIZE", Cat(hosts)},
                         {"MASTER_ADDR", fleet.servers[0].host},
                         {"MASTER_PORT", Cat(flags.master_port.value_or(kDefaultMasterPort))},
                         {"TORCHELASTIC_RUN_ID", run},
                         {"TORCHELASTIC_RESTART_COUNT", Cat(restarts)},
                         {"PYTHONUNBUFFERED", "1"},
                         {"DGL_ROLE", "client"},
                         {"DGL_DIST_MODE", "distributed"},
                         {"DGL_GROUP_ID", "0"},
                         {"DGL_IP_CONFIG", ip_config},
                         {"DGL_NUM_SERVER", Cat(fleet.copies)},
                         {"DGL_NUM_SAMPLER", Cat(flags.samplers)},
                         {"DGL_NUM_CLIENT", Cat(world * (1 + flags.samplers))}};
  if (!serve.part_config.empty()) {
    variables["DGL_CONF_PATH"] = std::filesystem::absolute(serve.part_config);
  }
  return variables;
}

// A trainer would inherit the agent's place in a step of one task. These variables give it the
// place that it would have if one srun had started all trainers.
Variables SlurmTaskVariables(const SlurmJob& slurm, const Variables& torchrun) {
  Variables variables = slurm.task_variables();
  for (const auto& [name, source] : {std::pair("SLURM_PROCID", "RANK"),
                                     {"SLURM_LOCALID", "LOCAL_RANK"},
                                     {"SLURM_NODEID", "GROUP_RANK"},
                                     {"SLURM_NTASKS", "WORLD_SIZE"},
                                     {"SLURM_NPROCS", "WORLD_SIZE"},
                                     {"SLURM_STEP_NUM_TASKS", "WORLD_SIZE"},
                                     {"SLURM_NTASKS_PER_NODE", "LOCAL_WORLD_SIZE"},
                                     {"SLURM_NNODES", "GROUP_WORLD_SIZE"},
                                     {"SLURM_JOB_NUM_NODES", "GROUP_WORLD_SIZE"}}) {
    variables[name] = torchrun.at(source);
  }
  return variables;
}

struct HostLines {
  std::string name;
  bool is_direct;
  std::vector<int> lines = {};
};

// Groups the ip_config's lines by host, in order of first appearance. All names of this host count
// as one host.
std::vector<HostLines> LinesByHost(const FleetConfig& fleet, bool none_is_direct) {
  const ThisHost here;
  std::vector<HostLines> hosts;
  for (int line = 0; line < fleet.partitions(); ++line) {
    const std::string& name = fleet.servers[fleet.ServerOf(line, 0)].host;
    const bool is_direct = !none_is_direct && here.IsNamed(name);
    auto host = std::ranges::find_if(hosts, [&](const HostLines& known) {
      return known.name == name || (known.is_direct && is_direct);
    });
    if (host == hosts.end()) host = hosts.insert(host, {name, is_direct});
    host->lines.push_back(line);
  }
  return hosts;
}

}  // namespace

absl::StatusOr<std::vector<HostPlan>> PlanJob(const ServeFlags& serve, const LaunchFlags& flags,
                                              const SlurmJob* slurm) {
  if (serve.fleet.ip_config.empty()) return InvalidArgument("launch needs an ip_config");
  RF_ASSIGN_OR_RETURN(const FleetConfig fleet, serve.fleet.Fleet());
  const std::vector<HostLines> hosts = LinesByHost(fleet, flags.always_ssh || slurm != nullptr);
  RF_ASSIGN_OR_RETURN(const Variables common, CommonVariables(serve, flags));
  RF_ASSIGN_OR_RETURN(const Variables job, JobVariables(serve, flags, fleet, hosts.size(),
                                                        slurm != nullptr ? slurm->restarts() : 0));
  const Duration stop_timeout =
      FromSeconds(flags.stop_timeout_seconds.value_or(slurm != nullptr ? 120 : 15));
  ServeFlags up = serve;
  up.fleet.token_file.clear();  // The other hosts need not have the token file.

  std::vector<HostPlan> plans;
  for (const HostLines& host : hosts) {
    AgentConfig agent_config{
        .folder = std::filesystem::current_path(),
        .stop_timeout = stop_timeout,
        .shared_file = slurm != nullptr ? serve.fleet.ip_config : "",
        .servers = {Cat("servers ", host.name), ServeArguments("up", up), ToEnvironment(common)}};
    // Wait for the fleet first: a restore may take longer than the trainers' connect timeout.
    agent_config.wait = {Cat("status ", host.name),
                         {"status", "--ip-config=" + serve.fleet.ip_config,
                          Cat("--wait=", kLongestWait / std::chrono::seconds(1))},
                         agent_config.servers.environment};
    if (!host.is_direct) agent_config.servers.command.push_back(Cat("--host=", host.name));
    const size_t trainers = host.lines.size() * flags.trainers;
    for (size_t local = 0; local < trainers; ++local) {
      const size_t line = host.lines[local / flags.trainers];
      const size_t rank = line * flags.trainers + local % flags.trainers;
      Variables own = common;  // insert() does not overwrite, so the user's variables win.
      own.insert(job.begin(), job.end());
      own.insert({{"RANK", Cat(rank)},
                  {"LOCAL_RANK", Cat(local)},
                  {"LOCAL_WORLD_SIZE", Cat(trainers)},
                  {"GROUP_RANK", Cat(plans.size())}});
      if (trainers > 1) own.emplace("OMP_NUM_THREADS", "1");
      if (slurm != nullptr) own.merge(SlurmTaskVariables(*slurm, own));
      agent_config.trainers.push_back({Cat("trainer ", rank), flags.command, ToEnvironment(own)});
    }
    plans.push_back({host.name, host.is_direct, std::move(agent_config)});
  }
  return plans;
}

}  // namespace rowfleet
