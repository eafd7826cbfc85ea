#include "cli/launch/slurm_job.h"

#include <array>
#include <csignal>
#include <cstdlib>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "cli/launch/piped_process.h"

namespace rowfleet {
namespace {

// srun reads these as options. They describe the tasks that the job was sized for, or say what to
// do with those tasks' streams, and do not fit a step whose one task stands for a whole node.
constexpr std::array kTaskVariables = {"SLURM_CPUS_PER_GPU",
                                       "SLURM_DISTRIBUTION",
                                       "SLURM_EXACT",
                                       "SLURM_EXCLUSIVE",
                                       "SLURM_GPUS",
                                       "SLURM_GPUS_PER_SOCKET",
                                       "SLURM_GPUS_PER_TASK",
                                       "SLURM_GPU_BIND",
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
                                       "SLURM_TRES_BIND",
                                       "SLURM_TRES_PER_TASK",
                                       "SLURM_UNBUFFEREDIO"};

int IntegerVariable(const char* name) {
  return static_cast<int>(ParseInteger(GetEnv(name).value_or("")).value_or(0));
}

// Pairs the names with a list such as "16(x2),8", which means 16, 16 and 8.
absl::StatusOr<std::vector<SlurmJob::Node>> WithCpus(const std::vector<std::string>& names,
                                                     const std::string& list) {
  std::vector<SlurmJob::Node> nodes;
  int64_t listed = 0;
  for (const absl::string_view run : absl::StrSplit(list, ',')) {
    const std::vector<std::string> parts =
        absl::StrSplit(run, absl::ByAnyChar("(x)"), absl::SkipEmpty());
    const int64_t cpus = parts.empty() ? 0 : ParseInteger(parts[0]).value_or(0);
    if (cpus < 1) break;
    listed += parts.size() > 1 ? ParseInteger(parts[1]).value_or(0) : 1;
    while (std::ssize(nodes) < std::min<int64_t>(listed, std::ssize(names)))
      nodes.push_back({names[nodes.size()], static_cast<int>(cpus)});
  }
  if (!names.empty() && listed == std::ssize(names)) return nodes;
  return FailedPrecondition("SLURM_JOB_CPUS_PER_NODE is ", Quote(list),
                            ", which does not fit the job's ", names.size(),
                            " nodes; run launch from sbatch or salloc");
}

}  // namespace

bool SlurmJob::IsPresent() { return !GetEnv("SLURM_JOB_ID").value_or("").empty(); }

absl::StatusOr<SlurmJob> SlurmJob::Enter() {
  // A shell from `srun --pty` is the only task of its step that runs the user's commands.
  if (const int tasks = IntegerVariable("SLURM_STEP_NUM_TASKS");
      tasks > 1 && !GetEnv("SLURM_PTY_PORT")) {
    return FailedPrecondition("srun has started launch ", tasks,
                              " times, and each would start a whole",
                              " fleet; run it without srun, which it calls itself");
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
  RF_ASSIGN_OR_RETURN(const std::string names, job.Scontrol({"show", "hostnames"}));
  RF_ASSIGN_OR_RETURN(job.nodes_, WithCpus(absl::StrSplit(names, '\n', absl::SkipEmpty()),
                                           GetEnv("SLURM_JOB_CPUS_PER_NODE").value_or("")));
  for (const char* name : kTaskVariables) unsetenv(name);
  return job;
}

std::vector<std::string> SlurmJob::StepCommand(const Node& node,
                                               const std::vector<std::string>& program) const {
  // --mem=0 means all of the job's memory. A step has all of the job's GPUs by default.
  std::vector<std::string> command = {srun_,
                                      "--overlap",
                                      "--nodes=1",
                                      "--ntasks=1",
                                      Cat("--nodelist=", node.name),
                                      Cat("--cpus-per-task=", node.cpus),
                                      "--cpu-bind=none",
                                      "--mem=0",
                                      "--mpi=none",
                                      "--export=ALL",
                                      "--job-name=rowfleet",
                                      "--quiet"};
  command.insert(command.end(), program.begin(), program.end());
  return command;
}

absl::StatusOr<SlurmJob::State> SlurmJob::ReadState() const {
  RF_ASSIGN_OR_RETURN(const std::string text, Scontrol({"show", "job", id_}));
  // The user's own words are in the first line, which has the job's name, and in the last lines.
  std::map<std::string, std::string> fields;
  for (const absl::string_view word :
       absl::StrSplit(text.substr(text.find('\n') + 1), absl::ByAnyChar(" \n"))) {
    fields.insert(
        std::pair<std::string, std::string>(absl::StrSplit(word, absl::MaxSplits('=', 1))));
  }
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
