#include "cli/flags/fleet_command.h"

namespace rowfleet {
namespace {

void AddLaunchFlags(CLI::App& command, LaunchFlags& flags) {
  command.add_option("--num-trainers", flags.trainers, "For each line of the ip_config")
      ->check(CLI::Range(1, 256))
      ->capture_default_str();
  command.add_option("--num-samplers", flags.samplers, "DGL_NUM_SAMPLER")
      ->check(CLI::Range(0, 256));
  command.add_option("--master-port", flags.master_port, "MASTER_PORT, for torch.distributed")
      ->check(CLI::Range(1, 65535))
      ->capture_default_str();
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
  launch.OnParsed(Fleet::kRequired, status, [=](const ServeFlags& flags) {
    if (own->command.empty()) throw CLI::RequiredError("The trainers' command, after --,");
    return ExitWith(RunLaunch(flags, *own));
  });
  app.add_subcommand("launch-agent")->group("")->callback([&] { status = RunLaunchAgent(); });
}

}  // namespace rowfleet
