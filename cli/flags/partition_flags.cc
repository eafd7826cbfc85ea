#include <memory>

#include "absl/strings/str_split.h"
#include "cli/flags/flags.h"
#include "cli/flags/numbers.h"
#include "cli/planning/commands.h"
#include "rowfleet/policy.h"

namespace rowfleet {
namespace {

// Splits "LABEL=FILE". A path may contain '=' too, as in "day=3/x.npy". The user then starts it
// with "./" or "/". Only an edge type's label, which has colons, may itself have slashes.
std::pair<std::string, std::string> SplitLabel(const std::string& text) {
  const size_t mark = text.find('=');
  const std::string label = text.substr(0, mark);
  const bool is_edge_type =
      std::ranges::count(label, ':') == 2 && !label.starts_with('/') && !label.starts_with("./");
  if (mark == std::string::npos || (label.find('/') != std::string::npos && !is_edge_type))
    return {"", text};
  return {label, text.substr(mark + 1)};
}

FeatureFile ToFeatureFile(const std::string& text) {
  const auto [label, path] = SplitLabel(text);
  const size_t mark = label.find('~');
  return {path, label.substr(mark + 1), mark == std::string::npos ? "" : label.substr(0, mark)};
}

EdgeFile ToEdgeFile(const std::string& text) {
  const auto [label, path] = SplitLabel(text);
  return label.find(':') == std::string::npos ? EdgeFile{text} : EdgeFile{path, label};
}

// A flag on the layout is for the file before it, and before any file for the first edge list.
void AddFileFlags(CLI::App& command, GraphPartitionOptions& options) {
  struct Cursor {
    TextLayout early;
    TextLayout* layout = &early;
  };
  const auto cursor = std::make_shared<Cursor>();
  const auto add = [&](const char* name, const char* type, const char* description,
                       const std::function<void(std::string)>& use) {
    return command.add_option(name)
        ->description(description)
        ->type_name(type)
        ->take_all()
        ->trigger_on_parse()
        ->each(use);
  };
  add("--edges", "[TYPE=]FILE",
      "An edge list, or one of OGB's raw folders. TYPE is as in user:rates:item",
      [=, &options](const std::string& text) {
        EdgeFile& file = options.edge_files.emplace_back(ToEdgeFile(text));
        file.layout = std::exchange(cursor->early, {});
        cursor->layout = &file.layout;
      })
      ->required();
  add("--node-feature", "[[TYPE~]NAME=]FILE", "A file with a row for each node",
      [=, &options](const std::string& text) {
        cursor->layout = &options.node_features.emplace_back(ToFeatureFile(text)).layout;
      });
  add("--edge-feature", "[[TYPE~]NAME=]FILE", "A file with a row for each edge of the list",
      [=, &options](const std::string& text) {
        cursor->layout = &options.edge_features.emplace_back(ToFeatureFile(text)).layout;
      });
  add("--columns", "LIST", "For the text file before it: which to take, by name or from 1",
      [=](const std::string& list) { cursor->layout->columns = absl::StrSplit(list, ','); });
  add("--header", "yes|no", "For the text file before it: whether its first line is a header",
      [=](const std::string& answer) {
        if (answer != "yes" && answer != "no") throw CLI::ValidationError("it is yes or no");
        cursor->layout->header = answer == "yes";
      });
  add("--key", "COLUMN|none", "For the node features before it: the column that names the node",
      [=](const std::string& key) { cursor->layout->key = key; });
}

void AddNodeFlags(CLI::App& command, GraphPartitionOptions& options) {
  const auto add_count = [&options](const std::string& text) {
    const size_t mark = text.rfind('=');
    std::string count = text.substr(mark + 1);
    if (const std::string fault = Count(mark == std::string::npos ? 1 : 0)(count); !fault.empty())
      throw CLI::ValidationError(fault);
    if (mark == std::string::npos) options.nodes = ParseInteger(count);
    if (mark != std::string::npos) options.nodes_by_type[text.substr(0, mark)] = std::stoll(count);
  };
  CLI::Option* nodes = command.add_option("--nodes")
                           ->description("How many, if the last have no edges")
                           ->type_name("[TYPE=]COUNT")
                           ->take_all()
                           ->each(add_count);
  command.add_flag("--sparse-ids", options.sparse_ids, "The nodes are only the ids that occur")
      ->excludes(nodes);
  command.add_flag("--names", options.named_nodes,
                   "The ids are names, even if they look like numbers");
  command.add_option("--fill", options.fill, "For values that a text file lacks (default: NaN)")
      ->check(Number());
  command.add_flag("--undirected", options.undirected, "Write each edge in both directions");
}

void AddCutFlags(CLI::App& command, GraphPartitionOptions& options) {
  command.add_option("--parts", options.parts, "One for each machine")
      ->transform(Count(1, kMaxPartitions));
  command.add_option("--capacities", "Each machine's share of the nodes, as in 1,1,2")
      ->type_name("LIST")
      ->each([&options](const std::string& list) {
        for (std::string item : std::vector<std::string>(absl::StrSplit(list, ','))) {
          if (const std::string fault = Number()(item); !fault.empty())
            throw CLI::ValidationError(fault);
          options.capacities.push_back(ParseNumber(item).value_or(0));
        }
      });
  command.add_option("--method", "How to cut (default: metis, or stream if that would not fit)")
      ->check(CLI::IsMember({"metis", "stream", "random"}))
      ->each([&options](const std::string& name) {
        for (const CutMethod method : {CutMethod::kRandom, CutMethod::kStream}) {
          if (name == NameOf(method)) options.method = method;
        }
      });
  command
      .add_option("--balance", options.balance, "What else to share out, as in edges,train_mask")
      ->type_name("LIST")
      ->allow_extra_args(false)
      ->delimiter(',');
  command.add_option("--max-memory", options.max_memory, "The most to take, as in 2G")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description("SIZE"));
  command
      .add_option("--held-edges", options.held_edges,
                  "The most edges that streaming holds at a time")
      ->transform(Count(1));
  command.add_option("--seed", options.seed)->transform(Count())->capture_default_str();
}

}  // namespace

void AddPartitionFlags(CLI::App& command, PartitionFlags& flags) {
  GraphPartitionOptions& options = flags.options;
  command.add_option("--out", options.out, "An empty or new folder")
      ->type_name("FOLDER")
      ->required();
  AddFileFlags(command, options);
  AddNodeFlags(command, options);
  AddCutFlags(command, options);
  command.add_option("--name", options.name, "The graph's, and so its JSON's")
      ->capture_default_str();
  command.add_flag("--json", flags.json, "Print JSON");
  command.add_flag("--quiet", flags.quiet, "Show no progress");
}

}  // namespace rowfleet
