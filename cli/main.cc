#include <csignal>
#include <exception>
#include <iostream>

#include "cli/flags/flags.h"

namespace rowfleet {
namespace {

int Main(int argc, char** argv) {
  CLI::App app("Rowfleet, a distributed parameter server", "rowfleet");
  app.set_version_flag("--version", "rowfleet " ROWFLEET_VERSION);
  app.require_subcommand(1);
  absl::Status status;
  AddFleetCommands(app, status);
  AddPlanningCommands(app, status);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!std::cout.flush()) status.Update(DataLoss("cannot write to standard output"));
  // In one piece, as the servers of `up` share the stream.
  if (!status.ok()) std::cerr << Cat("rowfleet: ", status.message(), "\n");
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace rowfleet

int main(int argc, char** argv) {
  // A log line to a closed pipe must not end a server, and a parent may have left SIGCHLD ignored.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  try {
    return rowfleet::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "rowfleet: " << error.what() << '\n';
    return 1;
  }
}
