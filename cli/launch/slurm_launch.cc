#include "cli/launch/slurm_launch.h"

#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "base/log.h"
#include "base/text_file.h"
#include "cli/launch/launch.h"
#include "cli/launch/slurm_job.h"
#include "cli/signals.h"

namespace rowfleet {
namespace {

// Refuses the settings with which a requeued job would have lost its work.
absl::Status CheckKeepsItsWork(const SlurmJob& job, const ServeFlags& serve) {
  std::error_code ignored;
  if (!serve.checkpoint_dir.empty() &&
      !std::filesystem::is_directory(serve.checkpoint_dir, ignored)) {
    return InvalidArgument("--checkpoint-dir ", Quote(serve.checkpoint_dir),
                           " is not a directory; make it first");
  }
  RF_ASSIGN_OR_RETURN(const SlurmJob::State state, job.ReadState());
  if (!state.may_requeue) return absl::OkStatus();
  if (serve.checkpoint_dir.empty()) {
    return FailedPrecondition("Slurm may requeue job ", job.id(),
                              ", which would lose its tables; give launch",
                              " a --checkpoint-dir, or give sbatch --no-requeue");
  }
  if (serve.num_clients > 0) {
    return FailedPrecondition(
        "Slurm may requeue job ", job.id(), ", and with --num-clients the servers end",
        " without a last checkpoint; leave that out, or give sbatch --no-requeue");
  }
  return absl::OkStatus();
}

// A requeued job gets the flags of its first run, but must go on from where it stopped.
void RestoreLatestIfRequeued(const SlurmJob& job, ServeFlags& serve) {
  if (job.restarts() == 0 || serve.checkpoint_dir.empty()) return;
  if (serve.restore != "latest:manual") serve.restore = "latest";
  LogInfo("job ", job.id(), " has been requeued, so it starts with --restore ", serve.restore);
}

// Writes the ip_config for the ports that the agents have reserved, and plans the job.
absl::StatusOr<std::vector<HostPlan>> PlanOnPorts(const SlurmJob& job,
                                                  const std::vector<Launch::Ports>& ports,
                                                  const ServeFlags& serve, LaunchFlags flags) {
  std::string lines;
  for (size_t i = 0; i < ports.size(); ++i)
    lines += Cat(job.nodes()[i].name, " ", ports[i].first_server, "\n");
  RF_RETURN_IF_ERROR(WriteFile(serve.fleet.ip_config, lines));
  LogInfo("the ip_config of job ", job.id(), " is ", Quote(serve.fleet.ip_config));
  if (!flags.master_port) flags.master_port = ports.front().master;
  return PlanJob(serve, flags, &job);
}

absl::StatusOr<JobOutcome> RunOnNodes(const SlurmJob& job, const sigset_t& signals,
                                      ServeFlags serve, const LaunchFlags& flags) {
  RF_ASSIGN_OR_RETURN(const std::string own, OwnExecutable());
  const std::vector<std::string> agent = {flags.remote_program.empty() ? own : flags.remote_program,
                                          "launch-agent", "--slurm",
                                          Cat("--copies=", serve.fleet.copies)};
  // With the file in the checkpoints' folder, a node that does not share it fails now, and not at
  // the first save. The pid tells apart several launches in one job.
  serve.fleet.ip_config =
      std::filesystem::absolute(std::filesystem::path(serve.checkpoint_dir) /
                                Cat("ip_config-", job.id(), "-", getpid(), ".txt"));
  const absl::Cleanup remove_ip_config = [&] { unlink(serve.fleet.ip_config.c_str()); };

  Launch launch(signals);
  for (const SlurmJob::Node& node : job.nodes())
    launch.StartAgent(node.name, job.StepCommand(node, agent));
  if (const std::optional<std::vector<Launch::Ports>> ports = launch.AwaitPorts()) {
    const absl::StatusOr<std::vector<HostPlan>> plans = PlanOnPorts(job, *ports, serve, flags);
    if (plans.ok()) {
      launch.Configure(*plans);
    } else {
      launch.Settle({1, MessageOf(plans.status())});
    }
  }
  return launch.Finish();
}

// Requeues a job that did not finish, if its time limit or a preemption was the reason. Returns
// what to tell the user.
absl::StatusOr<std::string> RequeueIfDue(const SlurmJob& job, const JobOutcome& outcome) {
  // Slurm is asked because a preemption and scancel send the same signal, and because that signal
  // may end a trainer before it reaches an agent.
  RF_ASSIGN_OR_RETURN(const SlurmJob::State state, job.ReadState());
  if (!state.is_running) return "Slurm is already ending or requeueing the job";
  if (!state.is_preempted && outcome.signal != SIGUSR1) {
    return outcome.signal == SIGTERM ? "only SIGUSR1 or a preemption requeues the job" : "";
  }
  if (!state.may_requeue) return "the job cannot be requeued, as that takes sbatch --requeue";
  if (!state.is_preempted && !outcome.has_trained) {
    return "the job is not requeued, as its time ran out before any trainer had started; give it a "
           "longer --time";
  }
  RF_RETURN_IF_ERROR(job.Requeue());
  return Cat("job ", job.id(), " is requeued ",
             state.is_preempted ? "after its preemption" : "ahead of its time limit");
}

}  // namespace

absl::StatusOr<int> LaunchUnderSlurm(ServeFlags serve, const LaunchFlags& flags) {
  const sigset_t signals = BlockStopSignals({SIGUSR1});
  RF_ASSIGN_OR_RETURN(const SlurmJob job, SlurmJob::Enter());
  RF_RETURN_IF_ERROR(CheckKeepsItsWork(job, serve));
  RestoreLatestIfRequeued(job, serve);
  RF_ASSIGN_OR_RETURN(JobOutcome outcome, RunOnNodes(job, signals, serve, flags));
  if (outcome.exit_code == 0) return 0;
  const absl::StatusOr<std::string> sequel = RequeueIfDue(job, outcome);
  if (!sequel.ok()) {
    outcome.message += Cat("; launch could not requeue the job: ", sequel.status().message());
  } else if (!sequel->empty()) {
    outcome.message += Cat("; ", *sequel);
  }
  return outcome.Print();
}

}  // namespace rowfleet
