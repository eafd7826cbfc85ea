#include <algorithm>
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
  // CLI11 would take such arguments as [a,b] apart, so it never sees the trainers' command.
  char** const end = argv + argc;
  const bool launches = argc > 1 && std::string_view(argv[1]) == "launch";
  char** const dashes = launches ? std::find(argv, end, std::string_view("--")) : end;
  AddFleetCommands(app, status);
  AddLaunchCommand(app, {dashes == end ? end : dashes + 1, end}, status);
  AddComposeCommand(app, status);
  AddCheckpointCommands(app, status);
  AddPlanningCommands(app, status);
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::RuntimeError& ending) {
    return ending.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!std::cout.flush()) status.Update(DataLoss("cannot write to standard output"));
  // The line is written in one piece, because the servers of `up` share the stream.
  if (!status.ok()) std::cerr << Cat("rowfleet: ", status.message(), "\n");
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace rowfleet

int main(int argc, char** argv) {
  // Neither a log line to a closed pipe nor a checkpoint over a file size limit may end a server.
  // A parent may have left SIGCHLD ignored.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  try {
    return rowfleet::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "rowfleet: " << error.what() << '\n';
    return 1;
  }
}
