// The launcher's side of a job: it starts an agent for each host, relays their output, and stops
// them in order. All trainers end before any server is asked to. Not thread-safe.
#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "cli/launch/job_plan.h"
#include "cli/launch/piped_process.h"

namespace rowfleet {

// Whatever happened first: all trainers finished, something failed, or a signal came.
struct JobOutcome {
  // Prints the message of a failure, and returns the exit code.
  int Print() const;

  int exit_code = 0;
  std::string message = {};
  int signal = 0;            // The signal that stopped the job, if one did.
  bool has_trained = false;  // Whether any trainer had been started.
};

class Launch {
 public:
  struct Ports {
    int first_server = 0;
    int master = 0;
  };

  // Any of `signals`, which must be blocked, stops the job.
  explicit Launch(const sigset_t& signals) : signals_(signals) {}

  // An error becomes the job's outcome. Does nothing if the job has one.
  void StartAgent(const std::string& host, const absl::StatusOr<std::vector<std::string>>& command);

  // Waits for the ports that each agent reserves under Slurm. Returns nullopt if the job has an
  // outcome first.
  std::optional<std::vector<Ports>> AwaitPorts();

  // Sends each agent its plan, in the order in which they were started, unless the job has an
  // outcome.
  void Configure(const std::vector<HostPlan>& plans);

  // Records the job's outcome, unless it already has one.
  void Settle(JobOutcome outcome);

  // Waits until the job has an outcome and every host has cleaned up.
  JobOutcome Finish();

 private:
  struct Host {
    std::string name;
    PipedProcess agent;
    Ports ports = {};
    bool has_no_trainers = false;
    bool has_ended = false;
  };

  void AwaitAll(bool Host::*fact);
  void SettleBySignal(int signal);
  // Checks for signals and sends the heartbeats. It is also called while the output is blocked.
  void Beat();
  void Write(int stream, std::string_view text);
  void Turn();
  void Hear(Host& host, int stream, std::string_view line);

  const sigset_t& signals_;
  std::vector<Host> hosts_;
  std::optional<JobOutcome> outcome_;
  Duration stop_timeout_ = {};
  Time next_beat_ = {};
  bool is_configured_ = false;
  bool has_trained_ = false;
  bool is_signalled_ = false;
};

}  // namespace rowfleet
