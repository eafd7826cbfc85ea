#include "cli/launch/launch.h"

#include <algorithm>

namespace rowfleet {
namespace {

std::string SignalName(int signal) {
  for (const auto& [number, name] :
       {std::pair(SIGINT, "SIGINT"), {SIGTERM, "SIGTERM"}, {SIGUSR1, "SIGUSR1"}}) {
    if (number == signal) return name;
  }
  return Cat("signal ", signal);
}

}  // namespace

int JobOutcome::Print() const {
  // Nothing else is left to do, but a reader that has stalled must not keep the program alive.
  const Time deadline = After(std::chrono::seconds(signal != 0 ? 1 : 60));
  if (exit_code != 0) {
    WriteTo(STDERR_FILENO, Cat("rowfleet: ", message, "\n"),
            [&] { return Clock::now() > deadline; });
  }
  return exit_code;
}

void Launch::StartAgent(const std::string& host,
                        const absl::StatusOr<std::vector<std::string>>& command) {
  constexpr size_t kLongestLine = 1 << 20;  // Agents split lines at a lower limit.
  if (outcome_) return;
  absl::StatusOr<PipedProcess> agent =
      command.ok() ? PipedProcess::Start({*command}, kLongestLine) : command.status();
  if (agent.ok()) {
    hosts_.push_back({host, *std::move(agent)});
  } else {
    Settle({1, Cat(host, ": ", agent.status().message())});
  }
}

std::optional<std::vector<Launch::Ports>> Launch::AwaitPorts() {
  constexpr Duration kLongestStart = std::chrono::minutes(10);
  const Time deadline = After(kLongestStart);
  std::vector<Ports> ports;
  for (const Host& host : hosts_) {
    while (!outcome_ && host.ports.first_server == 0 && Clock::now() < deadline) Turn();
    if (host.ports.first_server == 0)
      Settle({1, Cat(host.name, ": srun has started nothing in ", FormatDuration(kLongestStart))});
    ports.push_back(host.ports);
  }
  return outcome_ ? std::nullopt : std::optional(ports);
}

void Launch::Configure(const std::vector<HostPlan>& plans) {
  if (outcome_) return;
  for (size_t i = 0; i < plans.size(); ++i) hosts_.at(i).agent.Send(plans[i].agent_config.Encode());
  stop_timeout_ = plans.front().agent_config.stop_timeout;
  is_configured_ = true;
}

void Launch::Settle(JobOutcome outcome) {
  outcome.has_trained = has_trained_;
  if (!outcome_) outcome_ = std::move(outcome);
}

JobOutcome Launch::Finish() {
  while (!outcome_ && !std::ranges::all_of(hosts_, &Host::has_no_trainers)) Turn();
  Settle({});
  next_beat_ = {};
  if (is_configured_) AwaitAll(&Host::has_no_trainers);
  for (Host& host : hosts_) host.agent.CloseInput();
  AwaitAll(&Host::has_ended);  // An agent goes on cleaning up even if it is no longer waited for.
  for (const Host& host : hosts_) {
    if (!host.has_ended)
      Write(STDERR_FILENO,
            Cat("rowfleet: ", host.name, " has not confirmed that its processes are gone\n"));
  }
  return *outcome_;
}

void Launch::AwaitAll(bool Host::*fact) {
  const Time deadline = After(stop_timeout_ + std::chrono::seconds(25));
  while (!std::ranges::all_of(hosts_, fact) && Clock::now() < deadline) Turn();
}

void Launch::SettleBySignal(int signal) {
  if (outcome_) return;
  Settle({128 + signal, "interrupted", signal});
  // A save may take minutes, so say at once why the job stops. This must not wait for a reader.
  WriteTo(
      STDERR_FILENO,
      Cat("rowfleet: got ", SignalName(signal), "; stopping the trainers, and then the servers\n"),
      [] { return true; });
}

void Launch::Beat() {
  if (const std::optional<int> signal = TakeSignal(signals_)) {
    is_signalled_ = true;
    SettleBySignal(*signal);
  }
  if (!is_configured_ || Clock::now() < next_beat_) return;
  next_beat_ = After(Duration(outcome_ ? 100 : 1000));
  for (Host& host : hosts_) host.agent.Nudge(outcome_ ? kStopTrainersBeat : kGoOnBeat);
}

void Launch::Write(int stream, std::string_view text) {
  WriteTo(stream, text, [this] {
    Beat();
    return is_signalled_;
  });
}

void Launch::Turn() {
  Beat();
  std::vector<pollfd> watched;
  for (const Host& host : hosts_) host.agent.AddTo(watched);
  PollBriefly(watched);
  for (Host& host : hosts_) {
    const std::optional<int> code =
        host.agent.Advance([&](int stream, std::string_view line) { Hear(host, stream, line); });
    if (!code) continue;
    host.has_no_trainers = host.has_ended = true;
    Settle({std::max(*code, 1), Cat(host.name, ": its session has ended with code ", *code)});
  }
}

void Launch::Hear(Host& host, int stream, std::string_view line) {
  const std::optional<HostReport> report = HostReport::FromLine(line);
  if (!report) {
    // A line with no prefix is from ssh or srun, or from a login script.
    Write(stream, line.starts_with('[') ? std::string(line) : Cat("[", host.name, "] ", line));
    return;
  }
  switch (report->kind) {
    case HostReport::kServerPort:
      host.ports.first_server = report->number;
      break;
    case HostReport::kMasterPort:
      host.ports.master = report->number;
      break;
    case HostReport::kTraining:
      has_trained_ = true;
      break;
    case HostReport::kSignalled:
      SettleBySignal(report->number);
      break;
    case HostReport::kFailed:
      Settle({report->number, Cat(host.name, ": ", report->message)});
      break;
    case HostReport::kNoTrainers:
      host.has_no_trainers = true;
      break;
  }
}

}  // namespace rowfleet
