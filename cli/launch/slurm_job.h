// The Slurm job that this process is in, as its variables and Slurm's commands show it. Slurm's
// library is not used, because it is tied to one release of Slurm.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace rowfleet {

class SlurmJob {
 public:
  struct Node {
    std::string name;
    int gpus = 0;  // How many the job has there.
  };

  struct State {
    bool is_running = false;    // False once it is cancelled, requeued, or past its time limit.
    bool is_preempted = false;  // True during the grace time of a preemption.
    bool may_requeue = false;
  };

  static bool IsPresent();

  // Also unsets the variables that would narrow or redirect the steps of StepCommand(). So call it
  // before any thread starts.
  static absl::StatusOr<SlurmJob> Enter();

  // As Slurm's commands take it: "7", or "7_2" for a task of an array.
  const std::string& id() const { return id_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  int restarts() const { return restarts_; }
  // The variables that Enter() has unset, which trainers may still want to read.
  const std::map<std::string, std::string>& task_variables() const { return task_variables_; }

  // The command that runs `program` once on `node`, with all that the job has there.
  std::vector<std::string> StepCommand(const Node& node,
                                       const std::vector<std::string>& program) const;

  absl::StatusOr<State> ReadState() const;

  // Does nothing if the job has been cancelled meanwhile.
  absl::Status Requeue() const;

 private:
  SlurmJob() = default;

  absl::StatusOr<std::vector<std::string>> HostNames(const std::string& list) const;
  absl::Status ReadGpus();
  absl::StatusOr<std::string> Scontrol(std::vector<std::string> arguments) const;

  std::string srun_;
  std::string scontrol_;
  std::string id_;
  std::vector<Node> nodes_;
  int restarts_ = 0;
  std::map<std::string, std::string> task_variables_;
};

}  // namespace rowfleet
