#include "partition/graph/input/ogb_folder.h"

#include <filesystem>

#include "absl/strings/str_replace.h"
#include "partition/graph/input/delimited_file.h"
#include "partition/graph/input/users_file.h"
#include "partition/part_config.h"

namespace rowfleet {
namespace {

using Path = std::filesystem::path;

// In the order of their names, so that the result does not depend on the file system.
std::vector<Path> EntriesOf(const Path& folder) {
  std::error_code has_none;
  std::vector<Path> entries;
  for (const auto& entry : std::filesystem::directory_iterator(folder, has_none)) {
    if (!entry.path().filename().string().starts_with('.')) entries.push_back(entry.path());
  }
  std::ranges::sort(entries);
  return entries;
}

std::optional<Path> FindEntry(const Path& folder, const std::string& stem) {
  for (const Path& entry : EntriesOf(folder)) {
    if (StemOf(entry) == stem) return entry;
  }
  return std::nullopt;
}

class OgbReader {
 public:
  OgbReader(GraphPartitionOptions& options, PartitionJob& job) : options_(options), job_(job) {}

  // False if it is no such folder.
  absl::StatusOr<bool> Read(const Path& folder) {
    if (const std::optional<Path> counts = FindEntry(folder, "num-node-dict")) {
      RF_RETURN_IF_ERROR(ReadTypes(folder, *counts));
    } else if (const std::optional<Path> edges = FindEntry(folder, "edge")) {
      options_.edge_files.push_back({*edges, kDefaultEdgeType, {.header = false}});
      RF_RETURN_IF_ERROR(ReadNodeCount(folder));
      AddFeatures(folder, "", "");
    } else if (std::filesystem::exists(folder / "data.npz", ignored_)) {
      RF_RETURN_IF_ERROR(ReadArrays(folder));
    } else {
      return false;
    }
    job_.Note(folder, "read it as one of OGB's raw folders, which have no splits");
    return true;
  }

 private:
  absl::StatusOr<DelimitedFile> OpenText(const Path& path, bool header) {
    RF_ASSIGN_OR_RETURN(const UsersFile file, UsersFile::Open(path, "", job_.scratch));
    if (!file.is_text()) return InvalidArgument(Quote(path.string()), " is not text");
    RF_ASSIGN_OR_RETURN(DelimitedFile text,
                        DelimitedFile::Open(file.text_path, header, DelimitedFile::Use::kFeatures));
    if (text.sample().size() == 1) return text;
    return InvalidArgument(Quote(path.string()), " does not describe exactly one graph");
  }

  absl::Status ReadNodeCount(const Path& folder) {
    const std::optional<Path> path = FindEntry(folder, "num-node-list");
    if (!path) return absl::OkStatus();
    RF_ASSIGN_OR_RETURN(const DelimitedFile text, OpenText(*path, false));
    if (!options_.nodes) options_.nodes = ParseInteger(text.sample()[0][0]);
    return absl::OkStatus();
  }

  // "node-feat" becomes the feature "feat", and "node_year" "year".
  void AddFeatures(const Path& folder, const std::string& node_type, const std::string& edge_type) {
    for (const Path& entry : EntriesOf(folder)) {
      const std::string stem = StemOf(entry);
      if (stem.size() <= 5 || !IsAnyOf(stem.substr(0, 5), {"node-", "node_", "edge-", "edge_"}))
        continue;
      const bool of_nodes = stem.starts_with("node");
      FeatureFile file{entry, stem.substr(5), of_nodes ? node_type : edge_type};
      if (entry.extension() != ".npz")
        file.layout = {.header = false, .key = of_nodes ? "none" : ""};
      (of_nodes ? options_.node_features : options_.edge_features).push_back(std::move(file));
    }
  }

  absl::Status ReadTypes(const Path& folder, const Path& counts) {
    RF_ASSIGN_OR_RETURN(const DelimitedFile text, OpenText(counts, true));
    for (size_t column = 0; column < text.sample()[0].size(); ++column) {
      const std::string type = text.NameOf(column);
      options_.nodes_by_type.emplace(type, ParseInteger(text.sample()[0][column]).value_or(-1));
      for (const char* kind : {"node-feat", "node-label"})
        AddFeatures(folder / kind / type, type, "");
    }
    for (const Path& relation : EntriesOf(folder / "relations")) {
      const std::string type = absl::StrReplaceAll(relation.filename().string(), {{"___", ":"}});
      const Path edges = FindEntry(relation, "edge").value_or(relation / "edge.csv.gz");
      options_.edge_files.push_back({edges, type, {.header = false}});
      AddFeatures(relation, "", type);
    }
    return absl::OkStatus();
  }

  absl::Status ReadArrays(const Path& folder) {
    const Path path = folder / "data.npz";
    RF_ASSIGN_OR_RETURN(const UsersFile file, UsersFile::Open(path, "", job_.scratch));
    for (const StoredTensor& tensor : file.tensors) {
      // These are the unpacked copies, so that the archive is read only once.
      if (tensor.name == "edge_index")
        options_.edge_files.push_back({tensor.path, kDefaultEdgeType});
      if (tensor.name.starts_with("node_"))
        options_.node_features.push_back({tensor.path, tensor.name.substr(5)});
      if (tensor.name.starts_with("edge_") && tensor.name != "edge_index")
        options_.edge_features.push_back({tensor.path, tensor.name.substr(5)});
      if (tensor.name != "num_nodes_list") continue;
      if (tensor.shape != Shape{1} || tensor.dtype != DType::kInt64)
        return InvalidArgument(Quote(path.string()), " does not describe exactly one graph");
      int64_t count = 0;
      RF_RETURN_IF_ERROR(
          tensor.ReadRows(std::vector<int64_t>{0}, reinterpret_cast<std::byte*>(&count)));
      options_.nodes = options_.nodes.value_or(count);
    }
    AddFeatures(folder, "", "");
    return absl::OkStatus();
  }

  GraphPartitionOptions& options_;
  PartitionJob& job_;
  std::error_code ignored_;
};

}  // namespace

absl::Status ExpandOgbFolders(GraphPartitionOptions& options, PartitionJob& job) {
  OgbReader reader(options, job);
  for (EdgeFile& file : std::exchange(options.edge_files, {})) {
    std::error_code ignored;
    const Path raw = Path(file.path) / "raw";
    RF_ASSIGN_OR_RETURN(const bool is_ogb,
                        reader.Read(std::filesystem::exists(raw, ignored) ? raw : Path(file.path)));
    if (!is_ogb) options.edge_files.push_back(std::move(file));
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
