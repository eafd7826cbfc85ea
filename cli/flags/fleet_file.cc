// Reads fleet.yaml. Its values go through the flags' own parsers, so keys and flags always agree.
#include <algorithm>
#include <map>

#include "base/file.h"
#include "cli/flags/flags.h"

namespace rowfleet {
namespace {

std::map<std::string, CLI::Option*> OptionsByKey(CLI::App& command) {
  std::map<std::string, CLI::Option*> options;
  for (CLI::Option* option : command.get_options()) {
    std::string key = option->get_lnames().front();
    std::ranges::replace(key, '-', '_');
    if (key != "help" && key != "config") options[key == "plugin" ? "plugins" : key] = option;
  }
  return options;
}

absl::Status SetOption(CLI::Option& option, const Field& entry, const std::string& config) {
  std::vector<std::string> values;
  if (entry.key() == "plugins" && entry.is_list()) {
    RF_ASSIGN_OR_RETURN(values, entry.As<std::vector<std::string>>());
  } else if (option.get_expected_max() == 0) {
    RF_ASSIGN_OR_RETURN(const bool on, entry.As<bool>());
    values = {on ? "true" : "false"};
  } else {
    RF_ASSIGN_OR_RETURN(values.emplace_back(), entry.As<std::string>());
  }
  const bool is_path = option.get_type_name() == "FILE" || option.get_type_name() == "DIR";
  try {
    for (const std::string& value : values) {
      option.add_result(is_path && !value.empty() ? PathBeside(config, value) : value);
    }
    if (!values.empty()) option.run_callback();
  } catch (const CLI::Error& error) {
    return entry.Error(IsPrintable(error.what()) ? error.what() : Quote(error.what()));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Address>> ReadServers(const Field& list) {
  RF_ASSIGN_OR_RETURN(const std::vector<Field> items, list.Items());
  if (items.empty()) return list.Expected("one server or more");
  std::vector<Address> servers;
  for (const Field& item : items) {
    RF_ASSIGN_OR_RETURN(const auto text, item.As<std::string>());
    RF_ASSIGN_OR_RETURN(Address address, Annotate(Address::Parse(text), item.place()));
    if (std::ranges::count(servers, address) > 0) {
      return item.Error(address.ToString(), " is listed twice");
    }
    servers.push_back(std::move(address));
  }
  return servers;
}

}  // namespace

absl::StatusOr<ServeFlags> LoadFleetFile(ServeFlags flags) {
  const std::string path = flags.fleet.config;
  CLI::App command;
  AddServeFlags(command, flags);
  AddServerIdFlag(command, flags);
  const std::map<std::string, CLI::Option*> options = OptionsByKey(command);
  std::vector<std::string_view> keys = {"servers", "tables"};
  for (const auto& option : options) keys.emplace_back(option.first);

  RF_ASSIGN_OR_RETURN(const Field file, Field::Load("config", path));
  RF_RETURN_IF_ERROR(file.CheckKeys(keys));
  for (const auto& [key, option] : options) {
    if (const std::optional<Field> entry = file.Find(key)) {
      RF_RETURN_IF_ERROR(SetOption(*option, *entry, path));
    }
  }
  if (const std::optional<Field> servers = file.Find("servers")) {
    if (file.Find("ip_config")) return servers->Error("give these or an \"ip_config\", not both");
    RF_ASSIGN_OR_RETURN(flags.fleet.servers, ReadServers(*servers));
  }
  if (const std::optional<Field> tables = file.Find("tables")) {
    RF_ASSIGN_OR_RETURN(const std::vector<Field> entries, tables->Items());
    for (const Field& entry : entries) {
      RF_ASSIGN_OR_RETURN(flags.tables.emplace_back(), TableEntry::Read(entry, path));
    }
  }
  return flags;
}

}  // namespace rowfleet
