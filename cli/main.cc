#include <algorithm>
#include <csignal>
#include <exception>
#include <iostream>

#include "absl/synchronization/mutex.h"
#include "base/log_queue.h"
#include "base/system_limits.h"
#include "cli/flags/flags.h"
#include "net/rpc/grpc_log.h"

namespace rowfleet {
namespace {

void ReportError(std::string_view message) {
  StandardErrorQueue().Add(Cat("rowfleet: ", message, "\n"));
}

// The last lines before an abort usually say why.
void FlushLogOnAbort() {
  static const LogQueue& queue = StandardErrorQueue();
  struct sigaction action = {};
  action.sa_handler = [](int signal) {
    queue.AwaitWritten();
    std::raise(signal);
  };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGABRT, &action, nullptr);
}

int Main(int argc, char** argv) {
  CLI::App app("Rowfleet, a distributed parameter server", "rowfleet");
  app.set_version_flag("--version", "rowfleet " ROWFLEET_VERSION);
  app.require_subcommand(1);
  absl::Status status;
  // CLI11 would take such arguments as [a,b] apart, so it never sees the trainers' command.
  char** const end = argv + argc;
  const bool launches = argc > 1 && std::string_view(argv[1]) == "launch";
  char** const dashes = launches ? std::find(argv, end, std::string_view("--")) : end;
  // Each table and each connection holds a descriptor. Trainers keep the limit that the user gave.
  if (argc > 1 && !std::string_view(argv[1]).starts_with("launch")) RaiseDescriptorLimit();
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
  if (!status.ok()) ReportError(MessageOf(status));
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
  // Debian's Abseil checks each of gRPC's locks for cycles, under one lock for the whole process.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  rowfleet::FlushLogOnAbort();
  rowfleet::CaptureGrpcLog();
  try {
    return rowfleet::Main(argc, argv);
  } catch (const std::exception& error) {
    rowfleet::ReportError(error.what());
    return 1;
  }
}
