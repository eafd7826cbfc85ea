#include "cli/bench/bench_fleet.h"

#include <sys/mman.h>

#include <cstdlib>
#include <ctime>
#include <thread>

#include "base/status.h"
#include "base/text_file.h"
#include "cli/fleet_snapshot.h"
#include "net/rpc/typed_call.h"
#include "server/replication/view_store/coordinator_supervisor.h"

namespace rowfleet {
namespace {

absl::StatusOr<double> CpuSeconds(pid_t pid) {
  clockid_t clock{};
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) {
    return Unavailable("cannot read the CPU time of process ", pid);
  }
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) * 1e-9;
}

absl::StatusOr<uint64_t> PeakResidentBytes(pid_t pid) {
  constexpr std::string_view kKey = "VmHWM:";
  RF_ASSIGN_OR_RETURN(const std::string status, ReadFile(Cat("/proc/", pid, "/status")));
  const size_t at = status.find(kKey);
  if (at == std::string::npos) return Unavailable("cannot read the memory of process ", pid);
  return std::strtoull(status.c_str() + at + kKey.size(), nullptr, 10) * 1024;
}

}  // namespace

absl::StatusOr<BenchFleet> BenchFleet::Start(int partitions, int copies, const FleetFlags& access,
                                             std::vector<std::string> flags) {
  BenchFleet fleet;
  RF_ASSIGN_OR_RETURN(fleet.credentials_, access.ResolvedCredentials());
  fleet.flags_ = std::move(flags);
  std::ranges::move(TlsArguments(access.tls), std::back_inserter(fleet.flags_));
  RF_ASSIGN_OR_RETURN(fleet.ports_, LoopbackFleet::Reserve(partitions, copies));
  // A file with no name, which the servers inherit, so that an interrupted run leaves nothing.
  fleet.config_file_ = UniqueFd(memfd_create("ip_config", 0));
  const std::string text = fleet.config().ToString();
  if (write(fleet.config_file_.get(), text.data(), text.size()) != std::ssize(text)) {
    return ErrnoError("cannot write an ip_config");
  }
  fleet.servers_.resize(fleet.config().size());
  for (int id = 0; id < fleet.config().size(); ++id) RF_RETURN_IF_ERROR(fleet.Launch(id));
  return fleet;
}

absl::Status BenchFleet::Launch(int id) {
  RF_ASSIGN_OR_RETURN(const std::string program, OwnExecutable());
  // With backups the benchmark causes faults on purpose, so the servers' warnings are silenced.
  const char* const log = config().copies > 1 ? "ROWFLEET_LOG=error" : "ROWFLEET_LOG=warning";
  std::vector<std::string> command = {program, "server", Cat("--server-id=", id),
                                      Cat("--copies=", config().copies),
                                      Cat("--ip-config=/proc/self/fd/", config_file_.get())};
  command.insert(command.end(), flags_.begin(), flags_.end());
  RF_ASSIGN_OR_RETURN(
      servers_[id],
      Subprocess::Start(
          {command, {log, Cat("ROWFLEET_TOKEN=", credentials_.token), "ROWFLEET_COORDINATOR="}}));
  return absl::OkStatus();
}

absl::StatusOr<v1::ServerInfo> BenchFleet::AwaitCopies(int id, int copies) const {
  Poller poller;
  Channel channel(poller, config().servers[id], credentials_);
  for (const Time deadline = After(std::chrono::minutes(5)); Clock::now() < deadline;) {
    v1::ServerInfo info = Invoke(channel, methods::kDescribe, {v1::Greeting()}, {deadline})
                              .value_or(v1::ServerInfo());
    const bool in_sync = info.state() == v1::ServerInfo::STATE_BACKUP ||
                         info.state() == v1::ServerInfo::STATE_SERVING;
    if (in_sync && info.in_sync_size() == copies) return info;
    std::this_thread::sleep_for(Duration(10));
  }
  return DeadlineExceeded("server ", id, " did not come to be one of ", copies, " copies");
}

absl::StatusOr<std::vector<ServerCost>> BenchFleet::MeasureCosts(Duration span) const {
  const FleetSnapshot snapshot = FleetSnapshot::Take(config(), credentials_);
  std::vector<double> before(servers_.size());
  const Time start = Clock::now();
  for (size_t i = 0; i < servers_.size(); ++i) {
    RF_ASSIGN_OR_RETURN(before[i], CpuSeconds(servers_[i]->pid()));
  }
  std::this_thread::sleep_for(span);
  std::vector<ServerCost> costs(servers_.size());
  for (size_t i = 0; i < servers_.size(); ++i) {
    RF_ASSIGN_OR_RETURN(const double after, CpuSeconds(servers_[i]->pid()));
    costs[i].idle_cores = (after - before[i]) / ToSeconds(Clock::now() - start);
    RF_ASSIGN_OR_RETURN(costs[i].peak_bytes, PeakResidentBytes(servers_[i]->pid()));
    RF_RETURN_IF_ERROR(snapshot.servers[i].status());
    costs[i].shard_bytes = snapshot.servers[i]->shard_bytes();
  }
  return costs;
}

}  // namespace rowfleet
