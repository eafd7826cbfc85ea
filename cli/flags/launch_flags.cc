#include "cli/flags/fleet_command.h"
#include "cli/launch/job_plan.h"
#include "cli/launch/slurm_job.h"

namespace rowfleet {
namespace {

void AddLaunchFlags(CLI::App& command, LaunchFlags& flags) {
  command
      .add_option("--num-trainers", flags.trainers,
                  "For each line of the ip_config, or each node of a Slurm job")
      ->check(CLI::Range(1, 256))
      ->capture_default_str();
  command.add_option("--num-samplers", flags.samplers, "DGL_NUM_SAMPLER")
      ->check(CLI::Range(0, 256));
  command
      .add_option("--master-port", flags.master_port,
                  "MASTER_PORT, for torch.distributed (under Slurm, a free one by default)")
      ->check(CLI::Range(1, 65535))
      ->default_str(Cat(kDefaultMasterPort));
  command
      .add_option("--stop-timeout", flags.stop_timeout_seconds,
                  "The time to save and end, for the trainers and then for the servers (default: "
                  "15, or 120 under Slurm)")
      ->check(Seconds());
  command.add_option("--env", flags.variables, "Set a variable, or pass one on; may be repeated")
      ->type_name("NAME[=VALUE]")
      ->allow_extra_args(false);
  command.add_option("--ssh-config", flags.ssh_config, "In place of ~/.ssh/config")
      ->type_name("FILE");
  command.add_option("--ssh-option", flags.ssh_options, "As ssh's -o; may be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  command.add_flag("--always-ssh", flags.always_ssh, "Use ssh for this host too");
  command.add_option("--remote-program", flags.remote_program,
                     "The path of rowfleet on the other hosts (default: as here)");
}

}  // namespace

void AddLaunchCommand(CLI::App& app, std::vector<std::string> command, absl::Status& status) {
  FleetCommand<ServeFlags> launch{
      *app.add_subcommand("launch", "Run a fleet and its trainers: launch FLAGS -- COMMAND")};
  AddServeFlags(launch.app, *launch.flags);
  const auto own = std::make_shared<LaunchFlags>();
  own->command = std::move(command);
  AddLaunchFlags(launch.app, *own);
  launch.OnParsed(SlurmJob::IsPresent() ? Fleet::kOptional : Fleet::kRequired, status,
                  [=](const ServeFlags& flags) {
                    if (own->command.empty())
                      throw CLI::RequiredError("The trainers' command, after --,");
                    return ExitWith(RunLaunch(flags, *own));
                  });

  CLI::App& agent = *app.add_subcommand("launch-agent")->group("");
  const auto agent_flags = std::make_shared<AgentFlags>();
  agent.add_flag("--slurm", agent_flags->under_slurm);
  agent.add_option("--copies", agent_flags->copies)->check(CLI::Range(1, kMaxCopies));
  agent.callback([=, &status] { status = RunLaunchAgent(*agent_flags); });
}

}  // namespace rowfleet
