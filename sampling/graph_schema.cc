#include "sampling/graph_schema.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "partition/part_config.h"
#include "rowfleet/partition_book.h"

namespace rowfleet {
namespace {

std::vector<Policy> PoliciesOfTypes(std::span<const Policy> policies, const std::string& prefix,
                                    const std::string& all_types) {
  std::vector<Policy> found;
  for (const Policy& policy : policies) {
    if (policy.name().starts_with(prefix)) found.push_back(policy);
  }
  if (found.size() > 1)
    std::erase_if(found, [&](const Policy& one) { return TypeNameOf(one) == all_types; });
  return found;
}

absl::StatusOr<size_t> FindType(const char* kind, const std::vector<std::string>& types,
                                const std::string& name) {
  std::vector<size_t> fitting;
  for (size_t type = 0; type < types.size(); ++type) {
    if (types[type] == name) return type;
    if (name.empty() || types[type].find(Cat(":", name, ":")) != std::string::npos)
      fitting.push_back(type);
  }
  if (fitting.size() == 1) return fitting[0];
  const std::string all = absl::StrJoin(types, ", ");
  if (name.empty()) return InvalidArgument("say which ", kind, " type is meant, of ", all);
  return InvalidArgument(fitting.empty() ? "there is no " : "there is more than one ", kind,
                         " type ", Quote(name), "; the graph has ", all);
}

}  // namespace

IdRun RunOf(const Policy& policy, int partition) {
  const int64_t count = policy.RowsIn(partition);
  return {count == 0 ? 0 : policy.IdsIn(partition, 0, 1)[0], count};
}

absl::StatusOr<GraphSchema> GraphSchema::Of(std::span<const Policy> policies) {
  for (const Policy& policy : policies) {
    RF_RETURN_IF_ERROR(CheckBookPolicyName(policy.name()));
    if (policy.kind() != Policy::Kind::kRanges)
      return FailedPrecondition("the ids of ", Quote(policy.name()), " are not in ranges");
  }
  GraphSchema schema{PoliciesOfTypes(policies, "node~", kDefaultNodeType)};
  for (const Policy& policy : PoliciesOfTypes(policies, "edge~", kDefaultEdgeType)) {
    const std::vector<std::string> parts = absl::StrSplit(TypeNameOf(policy), ':');
    RF_ASSIGN_OR_RETURN(const size_t source,
                        Annotate(schema.FindNodeType(parts[0]), policy.name()));
    RF_ASSIGN_OR_RETURN(const size_t target,
                        Annotate(schema.FindNodeType(parts[2]), policy.name()));
    schema.edge_types.push_back({policy, source, target});
  }
  if (schema.edge_types.empty()) return FailedPrecondition("the graph has no type of edge");
  return schema;
}

std::vector<Policy> GraphSchema::EdgePolicies() const {
  std::vector<Policy> policies;
  std::ranges::transform(edge_types, std::back_inserter(policies), &Relation::policy);
  return policies;
}

absl::StatusOr<size_t> GraphSchema::FindNodeType(const std::string& name) const {
  std::vector<std::string> names(node_types.size());
  std::ranges::transform(node_types, names.begin(), TypeNameOf);
  return FindType("node", names, name);
}

absl::StatusOr<size_t> GraphSchema::FindEdgeType(const std::string& name) const {
  std::vector<std::string> names(edge_types.size());
  std::ranges::transform(edge_types, names.begin(), TypeNameOf, &Relation::policy);
  return FindType("edge", names, name);
}

}  // namespace rowfleet
