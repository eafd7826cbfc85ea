#include "cli/launch/slurm_job.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "cli/launch/piped_process.h"

namespace rowfleet {
namespace {

// srun reads these as options. They describe the tasks that the job was sized for, or say what to
// do with those tasks' streams, and do not fit a step whose one task stands for a whole node.
constexpr std::array kTaskVariables = {"SLURM_CPUS_PER_GPU",
                                       "SLURM_CPUS_PER_TASK",
                                       "SLURM_DISTRIBUTION",
                                       "SLURM_EXACT",
                                       "SLURM_EXCLUSIVE",
                                       "SLURM_GPUS",
                                       "SLURM_GPUS_PER_NODE",
                                       "SLURM_GPUS_PER_SOCKET",
                                       "SLURM_GPUS_PER_TASK",
                                       "SLURM_GPU_BIND",
                                       "SLURM_GRES",
                                       "SLURM_HINT",
                                       "SLURM_LABELIO",
                                       "SLURM_MEM_PER_CPU",
                                       "SLURM_MEM_PER_GPU",
                                       "SLURM_MEM_PER_NODE",
                                       "SLURM_NTASKS_PER_CORE",
                                       "SLURM_NTASKS_PER_GPU",
                                       "SLURM_NTASKS_PER_NODE",
                                       "SLURM_NTASKS_PER_SOCKET",
                                       "SLURM_STDERRMODE",
                                       "SLURM_STDINMODE",
                                       "SLURM_STDOUTMODE",
                                       "SLURM_STEP_GRES",
                                       "SLURM_TRES_BIND",
                                       "SLURM_TRES_PER_TASK",
                                       "SLURM_UNBUFFEREDIO",
                                       "SRUN_CPUS_PER_TASK"};

int IntegerVariable(const char* name) {
  return static_cast<int>(ParseInteger(GetEnv(name).value_or("")).value_or(0));
}

// Maps the NAME=value words of scontrol's output. A name's first value counts.
std::map<std::string, std::string> ParseFields(absl::string_view text) {
  std::map<std::string, std::string> fields;
  for (const absl::string_view word : absl::StrSplit(text, absl::ByAnyChar(" \n"))) {
    fields.insert(
        std::pair<std::string, std::string>(absl::StrSplit(word, absl::MaxSplits('=', 1))));
  }
  return fields;
}

// Counts the GPUs among a node's resources, such as "gpu:a100:2(IDX:0,3),nic:1(IDX:0)". Their type
// is left out, because srun refuses one that the job did not ask for.
int CountGpus(const std::string& resources) {
  int64_t gpus = 0;
  for (const std::string& resource :
       std::vector<std::string>(absl::StrSplit(resources, absl::ByAnyChar(",(")))) {
    if (resource.starts_with("gpu:"))
      gpus += ParseInteger(resource.substr(resource.rfind(':') + 1)).value_or(0);
  }
  return static_cast<int>(gpus);
}

}  // namespace

bool SlurmJob::IsPresent() { return !GetEnv("SLURM_JOB_ID").value_or("").empty(); }

absl::StatusOr<SlurmJob> SlurmJob::Enter() {
  // A shell from `srun --pty` is the only task of its step that runs the user's commands.
  if (const int tasks = IntegerVariable("SLURM_STEP_NUM_TASKS");
      tasks > 1 && !GetEnv("SLURM_PTY_PORT")) {
    return FailedPrecondition("srun has started launch ", tasks, " times; run it without srun,",
                              " which it calls itself");
  }
  SlurmJob job;
  const std::string path = GetEnv("PATH").value_or("");
  const char* const context = "with no ip_config, launch uses the Slurm job in SLURM_JOB_ID";
  RF_ASSIGN_OR_RETURN(job.srun_, Annotate(FindProgram("srun", path), context));
  RF_ASSIGN_OR_RETURN(job.scontrol_, Annotate(FindProgram("scontrol", path), context));
  // One task of an array has the array's own number, which would name all of its tasks.
  const std::optional<std::string> array = GetEnv("SLURM_ARRAY_JOB_ID");
  job.id_ = array ? Cat(*array, "_", IntegerVariable("SLURM_ARRAY_TASK_ID"))
                  : GetEnv("SLURM_JOB_ID").value_or("");
  job.restarts_ = IntegerVariable("SLURM_RESTART_COUNT");
  RF_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                      job.HostNames(GetEnv("SLURM_JOB_NODELIST").value_or("")));
  if (names.empty())
    return FailedPrecondition("SLURM_JOB_NODELIST names no node; run launch from sbatch or salloc");
  for (const std::string& name : names) job.nodes_.push_back({name});
  RF_RETURN_IF_ERROR(job.ReadGpus());
  for (const char* name : kTaskVariables) {
    if (const std::optional<std::string> value = GetEnv(name)) job.task_variables_[name] = *value;
    unsetenv(name);
  }
  return job;
}

std::vector<std::string> SlurmJob::StepCommand(const Node& node,
                                               const std::vector<std::string>& program) const {
  // A step that asks for no number of CPUs gets all of the job's, and --mem=0 does so for memory.
  std::vector<std::string> command = {srun_,        "--overlap",    "--nodes=1",
                                      "--ntasks=1", "--mem=0",      "--cpu-bind=none",
                                      "--mpi=none", "--export=ALL", "--quiet"};
  command.push_back(Cat("--nodelist=", node.name));
  // By default a step repeats the job's request for GPUs, which may be per task or for all nodes.
  if (node.gpus > 0) command.push_back(Cat("--gpus=", node.gpus));
  command.insert(command.end(), program.begin(), program.end());
  return command;
}

absl::StatusOr<SlurmJob::State> SlurmJob::ReadState() const {
  RF_ASSIGN_OR_RETURN(const std::string text, Scontrol({"show", "job", id_}));
  // The user's own words are in the first line, which has the job's name, and in the last lines.
  std::map<std::string, std::string> fields = ParseFields(text.substr(text.find('\n') + 1));
  if (!fields.contains("JobState"))
    return Internal("scontrol shows no state for job ", id_, ": ", Quote(text));
  return State{.is_running = fields["JobState"] == "RUNNING" || fields["JobState"] == "SIGNALING",
               .is_preempted = fields.contains("PreemptTime") && fields["PreemptTime"] != "None",
               .may_requeue = fields["Requeue"] == "1" && fields["BatchFlag"] != "0"};
}

absl::Status SlurmJob::Requeue() const {
  // Without "Incomplete", this would bring a cancelled job back.
  const absl::Status status = Scontrol({"requeue", "Incomplete", id_}).status();
  // Requeueing sends SIGTERM to the job's processes, and may reach scontrol before its reply does.
  return absl::IsAborted(status) ? absl::OkStatus() : status;
}

absl::StatusOr<std::vector<std::string>> SlurmJob::HostNames(const std::string& list) const {
  RF_ASSIGN_OR_RETURN(const std::string lines, Scontrol({"show", "hostnames", list}));
  return std::vector<std::string>(absl::StrSplit(lines, '\n', absl::SkipEmpty()));
}

// No variable has the other nodes' GPUs. The job's details have a line for each set of like nodes.
absl::Status SlurmJob::ReadGpus() {
  RF_ASSIGN_OR_RETURN(const std::string text, Scontrol({"--details", "show", "job", id_}));
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), "Nodes=")) continue;
    std::map<std::string, std::string> fields = ParseFields(line);
    const int gpus = CountGpus(fields["GRES"]);
    if (gpus == 0) continue;
    RF_ASSIGN_OR_RETURN(const std::vector<std::string> names, HostNames(fields["Nodes"]));
    for (Node& node : nodes_) {
      if (std::ranges::count(names, node.name) > 0) node.gpus = gpus;
    }
  }
  return absl::OkStatus();
}

// Fails with ABORTED if SIGTERM ends scontrol.
absl::StatusOr<std::string> SlurmJob::Scontrol(std::vector<std::string> arguments) const {
  constexpr Duration kPatience = std::chrono::minutes(2);
  const std::string name = Cat("scontrol ", absl::StrJoin(arguments, " "));
  arguments.insert(arguments.begin(), scontrol_);
  RF_ASSIGN_OR_RETURN(PipedProcess process, PipedProcess::Start({arguments}, 1 << 20));
  process.CloseInput();
  std::string output;
  std::string errors;
  for (const Time deadline = After(kPatience); Clock::now() < deadline;) {
    std::vector<pollfd> watched;
    process.AddTo(watched);
    PollBriefly(watched);
    const std::optional<int> code = process.Advance([&](int stream, std::string_view line) {
      (stream == STDOUT_FILENO ? output : errors) += line;
    });
    if (!code) continue;
    if (*code == 0) return output;
    if (*code == 128 + SIGTERM) return Aborted(name, " was ended by SIGTERM");
    return Unavailable(name, " has ended with code ", *code, ": ",
                       absl::StripAsciiWhitespace(errors));
  }
  return DeadlineExceeded(name, " has not answered in ", FormatDuration(kPatience));
}

}  // namespace rowfleet
