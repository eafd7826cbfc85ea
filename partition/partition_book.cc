#include "rowfleet/partition_book.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/status.h"

namespace rowfleet {
namespace {

constexpr std::string_view kAllNodes = "node~_N";
constexpr std::string_view kAllEdges = "edge~_N:_E:_N";

// "node~" or "edge~".
std::string_view PrefixOf(std::string_view policy) { return policy.substr(0, 5); }

absl::Status CheckId(const Policy& policy, int64_t id) {
  if (id >= 0 && id < policy.rows()) return absl::OkStatus();
  return OutOfRange("id ", id, " is outside [0, ", policy.rows(), ") of ", Quote(policy.name()));
}

absl::StatusOr<Policy> MapPolicy(std::string_view name, std::span<const int64_t> owners,
                                 int partitions) {
  std::vector<uint16_t> narrow(owners.size());
  for (size_t id = 0; id < owners.size(); ++id) {
    if (owners[id] < 0 || owners[id] >= partitions) {
      return InvalidArgument(name, ": id ", id, " is in partition ", owners[id], ", outside [0, ",
                             partitions, ")");
    }
    narrow[id] = static_cast<uint16_t>(owners[id]);
  }
  return Policy::FromMap(std::string(name), std::move(narrow), partitions);
}

// Counts the ids in each partition. Fails unless the ranges tile the homogeneous ids in DGL's
// order.
absl::StatusOr<std::vector<int64_t>> CountHomogeneous(
    const std::vector<PartitionBook::TypeRanges>& types, size_t partitions) {
  std::vector<int64_t> counts(partitions);
  int64_t next = 0;
  for (size_t p = 0; p < partitions; ++p) {
    for (const auto& [type, ranges] : types) {
      if (ranges.size() != partitions) {
        return InvalidArgument("type ", Quote(type), " has ", ranges.size(), " ranges for ",
                               partitions, " partitions");
      }
      const auto [start, end] = ranges[p];
      if (start == end) continue;
      if (start != next || end < start) {
        return InvalidArgument("type ", Quote(type), " has [", start, ", ", end, ") in partition ",
                               p, ", where a range that starts at ", next,
                               " is due: ids run by partition first and by type second");
      }
      counts[p] += end - start;
      next = end;
    }
  }
  return counts;
}

}  // namespace

std::string CanonicalPolicyName(std::string_view name) {
  return std::string(name == "node" ? kAllNodes : (name == "edge" ? kAllEdges : name));
}

absl::Status CheckBookPolicyName(std::string_view name) {
  RF_RETURN_IF_ERROR(CheckName("policy name", name));
  const std::string type(name.substr(PrefixOf(name).size()));
  const std::vector<std::string> parts = absl::StrSplit(type, ':');
  const bool node = PrefixOf(name) == "node~" && !type.empty();
  const bool edge = PrefixOf(name) == "edge~" && parts.size() == 3 &&
                    std::count(parts.begin(), parts.end(), "") == 0;
  if ((node || edge) && type.find('~') == std::string::npos) return absl::OkStatus();
  return InvalidArgument(Quote(name),
                         " is not node~TYPE or edge~SRC:REL:DST, with no '~' in the type");
}

absl::StatusOr<PartitionBook> PartitionBook::FromRanges(const std::vector<TypeRanges>& node_types,
                                                        const std::vector<TypeRanges>& edge_types) {
  if (node_types.empty()) return InvalidArgument("a partition book needs a node type");
  PartitionBook book;
  RF_RETURN_IF_ERROR(book.AddTypes(kAllNodes, node_types));
  if (!edge_types.empty()) RF_RETURN_IF_ERROR(book.AddTypes(kAllEdges, edge_types));
  return book;
}

absl::Status PartitionBook::AddTypes(std::string_view homogeneous,
                                     const std::vector<TypeRanges>& types) {
  const size_t partitions = (ranges_.empty() ? types : ranges_).front().ranges.size();
  RF_ASSIGN_OR_RETURN(const auto totals, CountHomogeneous(types, partitions));
  for (const auto& [type, ranges] : types) {
    const std::string name = Cat(PrefixOf(homogeneous), type);
    RF_RETURN_IF_ERROR(CheckBookPolicyName(name));
    if (FindPolicy(name).ok()) return InvalidArgument("type ", Quote(type), " is given twice");
    if (name == homogeneous && types.size() > 1) {
      return InvalidArgument(Quote(type), " stands for all types, and cannot be one of several");
    }
    std::vector<int64_t> counts;
    counts.reserve(partitions);
    for (const Range& range : ranges) counts.push_back(range.end - range.start);
    RF_ASSIGN_OR_RETURN(Policy policy, Policy::FromCounts(name, counts));
    policies_.push_back(std::move(policy));
    ranges_.push_back({name, ranges});
  }
  if (policies_.back().name() != homogeneous) {
    RF_ASSIGN_OR_RETURN(Policy policy, Policy::FromCounts(std::string(homogeneous), totals));
    policies_.push_back(std::move(policy));
  }
  return absl::OkStatus();
}

absl::StatusOr<PartitionBook> PartitionBook::FromMaps(int partitions,
                                                      std::span<const int64_t> node_owners,
                                                      std::span<const int64_t> edge_owners) {
  PartitionBook book;
  RF_ASSIGN_OR_RETURN(Policy nodes, MapPolicy(kAllNodes, node_owners, partitions));
  book.policies_.push_back(std::move(nodes));
  if (!edge_owners.empty()) {
    RF_ASSIGN_OR_RETURN(Policy edges, MapPolicy(kAllEdges, edge_owners, partitions));
    book.policies_.push_back(std::move(edges));
  }
  return book;
}

absl::StatusOr<Policy> PartitionBook::FindPolicy(std::string_view name) const {
  const std::string canonical = CanonicalPolicyName(name);
  for (const Policy& policy : policies_) {
    if (policy.name() == canonical) return policy;
  }
  return NotFound("the partition book has no policy ", Quote(name));
}

absl::StatusOr<int64_t> PartitionBook::ToHomogeneous(std::string_view policy, int64_t id) const {
  RF_ASSIGN_OR_RETURN(const Policy found, FindPolicy(policy));
  RF_RETURN_IF_ERROR(CheckId(found, id));
  const Policy::Place place = found.Locate(id);
  for (const auto& [name, ranges] : ranges_) {
    if (name == found.name()) return ranges[place.partition].start + place.local_row;
  }
  return id;
}

absl::StatusOr<PartitionBook::TypedId> PartitionBook::NodeFromHomogeneous(int64_t id) const {
  return FromHomogeneous(kAllNodes, id);
}

absl::StatusOr<PartitionBook::TypedId> PartitionBook::EdgeFromHomogeneous(int64_t id) const {
  return FromHomogeneous(kAllEdges, id);
}

absl::StatusOr<PartitionBook::TypedId> PartitionBook::FromHomogeneous(std::string_view homogeneous,
                                                                      int64_t id) const {
  RF_ASSIGN_OR_RETURN(const Policy all, FindPolicy(homogeneous));
  RF_RETURN_IF_ERROR(CheckId(all, id));
  for (const auto& [name, ranges] : ranges_) {
    if (PrefixOf(name) != PrefixOf(homogeneous)) continue;
    int64_t before = 0;
    for (const auto [start, end] : ranges) {
      if (id >= start && id < end) return TypedId{name, before + id - start};
      before += end - start;
    }
  }
  return TypedId{all.name(), id};
}

}  // namespace rowfleet
