#include "cli/flags/fleet_command.h"

namespace rowfleet {
namespace {

FleetCommand<CheckpointFlags> AddCheckpointVerb(CLI::App& parent, const char* verb,
                                                const char* about,
                                                absl::Status (*run)(const CheckpointFlags&),
                                                absl::Status& status) {
  FleetCommand<CheckpointFlags> command{*parent.add_subcommand(verb, about)};
  AddFleetFlags(command.app, command.flags->fleet);
  command.app.add_flag("--json", command.flags->json, "Print JSON");
  command.OnParsed(Fleet::kRequired, status, run);
  return command;
}

void AddExportCommand(CLI::App& app, absl::Status& status) {
  FleetCommand<ExportFlags> command{
      *app.add_subcommand("export", "Write a table as one .npy, safetensors or CSV file")};
  ExportFlags& flags = *command.flags;
  CLI::Option* ip_config = AddFleetFlags(command.app, flags.fleet);
  command.app
      .add_option("--checkpoint", flags.checkpoint, "A checkpoint's folder, in place of a fleet")
      ->type_name("DIR")
      ->excludes(ip_config, "--config");
  command.app.add_option("--table", flags.table, "Its name")->required();
  command.app.add_option("--state", flags.state, "An array of its handler's, in place of its rows");
  command.app.add_option("--out", flags.out, "The file")->type_name("FILE")->required();
  CLI::Option* graph = command.app
                           .add_option("--part-config", flags.part_config,
                                       "Give a graph's rows in the order of your own files")
                           ->type_name("FILE");
  command.app
      .add_option("--type", flags.type,
                  "Whose ids the table has, as in node~user, if its policy does not say")
      ->needs(graph);
  command.OnParsed(Fleet::kOptional, status, [](const ExportFlags& given) {
    if (given.checkpoint.empty() && !given.fleet.names_a_fleet())
      throw CLI::RequiredError("--ip-config or --checkpoint");
    return RunExport(given);
  });
}

void AddImportCommand(CLI::App& app, absl::Status& status) {
  FleetCommand<ImportFlags> command{
      *app.add_subcommand("import", "Assign the rows of a .npy or safetensors file to a table")};
  ImportFlags& flags = *command.flags;
  AddFleetFlags(command.app, flags.fleet);
  command.app.add_option("--table", flags.table, "Its name")->required();
  command.app.add_option("--state", flags.state, "An array of its handler's, in place of its rows");
  command.app.add_option("--in", flags.in, "The file")->type_name("FILE")->required();
  command.app.add_option("--tensor", flags.tensor, "The rows' name there (default: as exported)");
  command.OnParsed(Fleet::kRequired, status, RunImport);
}

}  // namespace

void AddCheckpointCommands(CLI::App& app, absl::Status& status) {
  CLI::App& parent =
      *app.add_subcommand("checkpoint", "Save, restore and list a fleet's checkpoints")
           ->require_subcommand(1);
  const auto save = AddCheckpointVerb(parent, "save", "Save all tables", RunCheckpointSave, status);
  save.app.add_option("name", save.flags->name, "Its name (default: the next number)");
  save.app.add_option("--metadata", save.flags->metadata, "Kept with it; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  save.app.add_flag("--incremental", save.flags->incremental,
                    "Write only the rows that have changed since the last checkpoint");
  save.app.add_flag("--automatic", save.flags->automatic,
                    "As the timer would, so that latest:manual passes over it");
  const auto restore = AddCheckpointVerb(parent, "restore", "Replace tables by a checkpoint's",
                                         RunCheckpointRestore, status);
  restore.app.add_option("name", restore.flags->name, "Its name, latest or latest:manual")
      ->required();
  AddCheckpointVerb(parent, "list", "Show them, oldest first", RunCheckpointList, status);
  AddExportCommand(app, status);
  AddImportCommand(app, status);
}

}  // namespace rowfleet
