#include <memory>

#include "cli/flags/flags.h"
#include "rowfleet/policy.h"

namespace rowfleet {

void AddComposeCommand(CLI::App& app, absl::Status& status) {
  CLI::App& command = *app.add_subcommand("compose", "Write Docker Compose's files for a fleet");
  const auto flags = std::make_shared<ComposeFlags>();
  command.add_option("--out", flags->out, "The folder to write them in")
      ->type_name("DIR")
      ->required();
  command.add_option("--partitions", flags->size.partitions, "Slices of each table")
      ->check(CLI::Range(1, kMaxPartitions))
      ->capture_default_str();
  command.add_option("--copies", flags->size.copies, "Servers for each partition")
      ->check(CLI::Range(1, kMaxCopies))
      ->capture_default_str();
  command.add_option("--trainers", flags->size.trainers, "Of the demo")
      ->check(CLI::Range(0, 256))
      ->capture_default_str();
  command.add_flag("--force", flags->force, "Replace files that are there");
  command.callback([flags, &status] { status = RunCompose(*flags); });
}

}  // namespace rowfleet
