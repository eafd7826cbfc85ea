#include "partition/id_map.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/system_memory.h"
#include "base/text_file.h"

namespace rowfleet {
namespace {

absl::StatusOr<std::vector<int64_t>> ReadIdFile(const std::string& path) {
  RF_ASSIGN_OR_RETURN(const std::vector<StoredTensor> tensors, FindTensors(path));
  StoredTensor tensor = tensors[0];
  if (tensor.shape.size() == 2 && !tensor.column_major)
    tensor.shape = {tensor.shape[0] * tensor.shape[1]};
  if (tensor.dtype != DType::kInt64 || tensor.shape.size() != 1)
    return InvalidArgument(tensor.Describe(), " is not a list of ids");
  RF_RETURN_IF_ERROR(CheckSpareMemory(4 * sizeof(int64_t) * tensor.shape[0]));
  std::vector<int64_t> rows(tensor.shape[0]);
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<int64_t> ids(rows.size());
  RF_RETURN_IF_ERROR(tensor.ReadRows(rows, reinterpret_cast<std::byte*>(ids.data())));
  return ids;
}

// The places of a map's nodes or edges, in an order that does not depend on the files' order.
std::vector<int64_t> InCommonOrder(const IdMap& map) {
  std::vector<int64_t> places(map.new_ids.size());
  std::iota(places.begin(), places.end(), 0);
  if (!map.names.empty())
    std::ranges::sort(
        places, {}, [&](int64_t at) -> auto& { return map.names[at]; });
  return places;
}

absl::StatusOr<std::vector<int64_t>> MatchOriginals(const PartConfig& old_config,
                                                    const PartConfig& new_config,
                                                    const std::string& policy) {
  RF_ASSIGN_OR_RETURN(const IdMap from, IdMap::Load(old_config, policy));
  RF_ASSIGN_OR_RETURN(const IdMap to, IdMap::Load(new_config, policy));
  if (from.new_ids.size() != to.new_ids.size() || from.names.size() != to.names.size()) {
    return FailedPrecondition("one has ", from.new_ids.size(),
                              from.names.empty() ? " ids" : " names", ", and the other ",
                              to.new_ids.size(), to.names.empty() ? " ids" : " names");
  }
  const std::vector<int64_t> old_places = InCommonOrder(from);
  const std::vector<int64_t> new_places = InCommonOrder(to);
  std::vector<int64_t> old_ids(old_places.size());
  for (size_t i = 0; i < old_ids.size(); ++i) {
    const auto name = [&](const IdMap& map, int64_t at) {
      return map.names.empty() ? Cat(map.original_ids[at]) : Quote(map.names[at]);
    };
    if (from.names.empty() ? from.original_ids[i] != to.original_ids[i]
                           : from.names[old_places[i]] != to.names[new_places[i]]) {
      return FailedPrecondition("one has ", name(from, old_places[i]), " where the other has ",
                                name(to, new_places[i]));
    }
    old_ids[to.new_ids[new_places[i]]] = from.new_ids[old_places[i]];
  }
  return old_ids;
}

}  // namespace

absl::StatusOr<IdMap> IdMap::Load(const PartConfig& config, const std::string& policy) {
  RF_ASSIGN_OR_RETURN(const Policy type, config.book.FindPolicy(policy));
  const auto found = config.id_folders.find(type.name());
  if (found == config.id_folders.end())
    return InvalidArgument(Quote(config.path), " has no file of the original ids of ",
                           Quote(policy));
  const std::string& folder = found->second;
  const bool of_edges = policy.starts_with("edge");
  const std::string path = folder + (of_edges ? kOriginalEdgeIds : kOriginalNodeIds);
  RF_ASSIGN_OR_RETURN(const std::vector<int64_t> originals, ReadIdFile(path));
  const auto misfit = [&](const std::string& file) {
    return InvalidArgument(Quote(file), " does not fit the ", type.rows(), " ids in ",
                           Quote(config.path));
  };
  if (std::ssize(originals) != type.rows()) return misfit(path);

  IdMap map{std::vector<int64_t>(originals.size())};
  std::iota(map.new_ids.begin(), map.new_ids.end(), 0);
  std::ranges::sort(map.new_ids, {}, [&](int64_t id) { return originals[id]; });
  for (const int64_t id : map.new_ids) map.original_ids.push_back(originals[id]);
  if (of_edges && std::ranges::adjacent_find(map.original_ids) != map.original_ids.end()) {
    RF_ASSIGN_OR_RETURN(const std::vector<int64_t> as_listed, ReadIdFile(folder + kNewEdgeIds));
    if (map.original_ids.front() < 0 || map.original_ids.back() >= std::ssize(as_listed))
      return misfit(folder + kNewEdgeIds);
    for (size_t at = 1; at < map.new_ids.size(); ++at) {
      if (map.original_ids[at] == map.original_ids[at - 1] &&
          as_listed[map.original_ids[at]] == map.new_ids[at])
        std::swap(map.new_ids[at], map.new_ids[at - 1]);
    }
  }
  if (of_edges || !config.named_types.contains(type.name())) return map;
  RF_ASSIGN_OR_RETURN(const std::string text, ReadFile(folder + kNodeNames));
  map.names = absl::StrSplit(text, '\n', absl::SkipEmpty());
  if (map.names.size() != originals.size()) return misfit(folder + kNodeNames);
  return map;
}

absl::StatusOr<std::vector<int64_t>> MatchIds(const PartConfig& from, const PartConfig& to,
                                              const std::string& policy) {
  RF_ASSIGN_OR_RETURN(std::vector<int64_t> old_ids, MatchOriginals(from, to, policy));
  if (!policy.starts_with("edge")) return old_ids;
  const std::string name = CanonicalPolicyName(policy);
  const std::vector<std::string> words = absl::StrSplit(name.substr(name.find('~') + 1), ':');
  RF_ASSIGN_OR_RETURN(const auto old_ends, ReadIdFile(from.id_folders.at(name) + kEdgeEnds));
  RF_ASSIGN_OR_RETURN(const auto ends, ReadIdFile(to.id_folders.at(name) + kEdgeEnds));
  if (ends.size() != 2 * old_ids.size() || old_ends.size() != ends.size())
    return InvalidArgument(kEdgeEnds, " does not have ", old_ids.size(), " edges");
  for (const size_t end : {0, 1}) {
    RF_ASSIGN_OR_RETURN(const auto old_nodes, MatchOriginals(from, to, "node~" + words[2 * end]));
    for (size_t edge = 0; edge < old_ids.size(); ++edge) {
      const auto node = static_cast<size_t>(ends[2 * edge + end]);
      if (node >= old_nodes.size() || old_nodes[node] != old_ends[2 * old_ids[edge] + end])
        return FailedPrecondition("their lists do not have the same edges in the same order");
    }
  }
  return old_ids;
}

}  // namespace rowfleet
