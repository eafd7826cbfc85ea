#include <ctime>
#include <iomanip>
#include <sstream>

#include "cli/json_output.h"
#include "cli/observer.h"
#include "cli/text_table.h"

namespace rowfleet {
namespace {

std::string FormatUtc(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::ostringstream text;
  text << std::put_time(&parts, "%FT%TZ");
  return text.str();
}

Json DescribeCheckpoint(const Checkpoint& checkpoint) {
  return {{"name", checkpoint.name},
          {"number", checkpoint.number},
          {"saved", FormatUtc(checkpoint.saved)},
          {"automatic", checkpoint.automatic},
          {"parent", checkpoint.parent.empty() ? Json() : Json(checkpoint.parent)},
          {"partitions", checkpoint.partitions},
          {"tables", checkpoint.tables},
          {"bytes", checkpoint.bytes},
          {"metadata", checkpoint.metadata}};
}

void PrintCheckpoints(const std::vector<Checkpoint>& checkpoints) {
  TextRows rows = {{"name", "saved", "partitions", "tables", "bytes", "parent", "metadata"}};
  for (const Checkpoint& one : checkpoints) {
    std::string metadata;
    for (const auto& [key, value] : one.metadata) metadata += Cat(key, "=", Quote(value), " ");
    rows.push_back({one.name, FormatUtc(one.saved), Cat(one.partitions), Cat(one.tables.size()),
                    FormatBytes(one.bytes), one.parent.empty() ? "-" : one.parent,
                    one.automatic ? "(automatic)" : metadata});
  }
  std::cout << FormatTable(rows);
}

absl::Status PrintCheckpoint(const absl::StatusOr<Checkpoint>& checkpoint, bool json) {
  if (!checkpoint.ok()) return checkpoint.status();
  if (checkpoint->name.empty()) {
    std::cout << (json ? "null\n" : "the fleet has no tables to save\n");
  } else {
    json ? PrintJson(DescribeCheckpoint(*checkpoint)) : PrintCheckpoints({*checkpoint});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunCheckpointSave(const CheckpointFlags& flags) {
  SaveOptions options{
      .name = flags.name, .incremental = flags.incremental, .automatic = flags.automatic};
  for (const std::string& entry : flags.metadata) {
    const size_t equals = entry.find('=');
    if (equals == std::string::npos)
      return InvalidArgument("--metadata ", Quote(entry), " is not KEY=VALUE");
    options.metadata[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  RF_ASSIGN_OR_RETURN(const Client client, ConnectObserver(flags.fleet));
  return PrintCheckpoint(client.SaveCheckpoint(options), flags.json);
}

absl::Status RunCheckpointRestore(const CheckpointFlags& flags) {
  RF_ASSIGN_OR_RETURN(const Client client, ConnectObserver(flags.fleet));
  return PrintCheckpoint(client.RestoreCheckpoint(flags.name), flags.json);
}

absl::Status RunCheckpointList(const CheckpointFlags& flags) {
  RF_ASSIGN_OR_RETURN(const Client client, ConnectObserver(flags.fleet));
  RF_ASSIGN_OR_RETURN(const std::vector<Checkpoint> checkpoints, client.ListCheckpoints());
  Json list = Json::array();
  for (const Checkpoint& checkpoint : checkpoints) list.push_back(DescribeCheckpoint(checkpoint));
  flags.json ? PrintJson({{"checkpoints", list}}) : PrintCheckpoints(checkpoints);
  return absl::OkStatus();
}

}  // namespace rowfleet
