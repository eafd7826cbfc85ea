#include "cli/launch/agent_protocol.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace rowfleet {
namespace {

// An encoded AgentConfig is a list of entries. Each begins with one of these tags, and ends with a
// NUL, which no argument can contain.
constexpr char kFolder = 'f';
constexpr char kStopTimeout = 't';
constexpr char kSharedFile = 's';
constexpr char kProcess = 'p';
constexpr char kArgument = 'a';
constexpr char kVariable = 'v';
constexpr char kEnd = '.';
constexpr std::string_view kConfigHeading = "rowfleet " ROWFLEET_VERSION;

// Marks a HostReport. Any other line begins with a bracket, or comes from the user's login scripts.
constexpr std::string_view kReportMark = "\x01rowfleet-report ";

}  // namespace

std::string AgentConfig::Encode() const {
  std::string bytes = std::string(kConfigHeading) + '\0';
  const auto add = [&](char kind, const std::string& text) { bytes += kind + text + '\0'; };
  const auto add_process = [&](const Process& process) {
    add(kProcess, process.name);
    for (const std::string& argument : process.command) add(kArgument, argument);
    for (const std::string& variable : process.environment) add(kVariable, variable);
  };
  add(kFolder, folder);
  add(kStopTimeout, Cat(stop_timeout.count()));
  add(kSharedFile, shared_file);
  add_process(servers);
  add_process(wait);
  std::ranges::for_each(trainers, add_process);
  add(kEnd, "");
  return bytes;
}

absl::StatusOr<std::optional<AgentConfig>> AgentConfig::Decode(std::string_view bytes) {
  AgentConfig agent_config;
  Process* last = nullptr;
  for (size_t at = 0, end = 0; (end = bytes.find('\0', at)) != std::string::npos; at = end + 1) {
    const std::string_view entry = bytes.substr(at, end - at);
    if (at == 0) {
      if (entry == kConfigHeading) continue;
      return FailedPrecondition("this is ", kConfigHeading, ", and the launcher is ", Quote(entry));
    }
    const char kind = bytes[at];
    const std::string text(entry.substr(std::min<size_t>(1, entry.size())));
    if (kind == kFolder) {
      agent_config.folder = text;
    } else if (kind == kStopTimeout) {
      agent_config.stop_timeout = Duration(ParseInteger(text).value_or(0));
    } else if (kind == kSharedFile) {
      agent_config.shared_file = text;
    } else if (kind == kProcess) {
      last = last == nullptr                 ? &agent_config.servers
             : last == &agent_config.servers ? &agent_config.wait
                                             : &agent_config.trainers.emplace_back();
      last->name = text;
    } else if (last != nullptr && (kind == kArgument || kind == kVariable)) {
      (kind == kArgument ? last->command : last->environment).push_back(text);
    } else if (last != nullptr && kind == kEnd) {
      return agent_config;
    } else {
      return InvalidArgument("the launcher's orders are damaged");
    }
  }
  return std::nullopt;
}

std::string HostReport::ToLine() const {
  return Cat(kReportMark, std::string(1, kind), number, " ",
             IsPrintable(message) ? message : Quote(message), "\n");
}

std::optional<HostReport> HostReport::FromLine(std::string_view line) {
  // The mark may be in mid-line, because a login script's output may lack a final newline.
  const size_t mark = line.find(kReportMark);
  if (mark == std::string_view::npos || line.starts_with('[')) return std::nullopt;
  line.remove_prefix(mark + kReportMark.size());
  if (line.empty()) return std::nullopt;
  const auto kind = static_cast<Kind>(line.front());
  line.remove_prefix(1);
  const size_t space = line.find(' ');
  const std::optional<int64_t> number = ParseInteger(line.substr(0, space));
  if (!number || space == std::string_view::npos) return std::nullopt;
  return HostReport{kind, static_cast<int>(*number),
                    std::string(line.substr(space + 1, line.size() - space - 2))};
}

}  // namespace rowfleet
