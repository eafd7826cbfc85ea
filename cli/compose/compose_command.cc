#include <filesystem>
#include <iostream>

#include "base/status.h"
#include "base/text_file.h"
#include "cli/commands.h"

namespace rowfleet {

absl::Status RunCompose(const ComposeFlags& flags) {
  namespace fs = std::filesystem;
  compose::Files files = compose::FleetFiles(flags.size);
  files.merge(compose::MonitoringFiles(flags.size));
  for (const auto& [name, text] : files) {
    const std::string path = fs::path(flags.out) / name;
    if (!flags.force && ReadFile(path).value_or(text) != text) {
      return AlreadyExists(Quote(path),
                           " is there already, and differs; pass --force to replace it");
    }
  }
  for (const auto& [name, text] : files) {
    const fs::path path = fs::path(flags.out) / name;
    std::error_code error;
    fs::create_directories(path.parent_path(), error);
    if (error) {
      return FailedPrecondition("cannot make ", Quote(path.parent_path().string()), ": ",
                                error.message());
    }
    RF_RETURN_IF_ERROR(WriteFile(path, text));
    // Containers read these files as other users, and no file holds a secret.
    fs::permissions(path, fs::perms::group_read | fs::perms::others_read, fs::perm_options::add,
                    error);
    std::cout << path.string() << '\n';
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
