#include "client/graph/sample_plan.h"

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "sampling/hop_sampler.h"

namespace rowfleet {
namespace {

constexpr size_t kMaxHops = 256;

absl::StatusOr<SamplePlan::TableType> TypeOfTable(const Table& table, const GraphSchema& schema) {
  for (size_t type = 0; type < schema.node_types.size(); ++type) {
    if (IsSamePolicy(table.policy(), schema.node_types[type]))
      return SamplePlan::TableType{true, type};
  }
  for (size_t type = 0; type < schema.edge_types.size(); ++type) {
    if (IsSamePolicy(table.policy(), schema.edge_types[type].policy))
      return SamplePlan::TableType{false, type};
  }
  return InvalidArgument(
      "the table ", Quote(table.name()), " has the policy ", Quote(table.policy().name()),
      ", and needs that of a type of the graph, as in ", Quote(schema.node_types[0].name()));
}

absl::Status PlanFanouts(const SampleRequest& request, const GraphSchema& schema,
                         SamplePlan& plan) {
  plan.hops = request.fanouts.size();
  plan.fanouts.assign(schema.edge_types.size(), request.fanouts);
  for (const auto& [name, fanouts] : request.type_fanouts) {
    RF_ASSIGN_OR_RETURN(const size_t type, Annotate(schema.FindEdgeType(name), "the fanouts"));
    plan.fanouts[type] = fanouts;
    plan.hops = std::max(plan.hops, fanouts.size());
  }
  if (plan.hops > kMaxHops) return InvalidArgument(plan.hops, " hops are more than ", kMaxHops);
  for (size_t type = 0; type < plan.fanouts.size(); ++type) {
    if (plan.fanouts[type].size() != plan.hops) {
      return InvalidArgument("the edge type ", Quote(TypeNameOf(schema.edge_types[type].policy)),
                             " has fanouts for ", plan.fanouts[type].size(),
                             " hops, and another for ", plan.hops,
                             "; give each type one for each hop, and 0 to leave it out");
    }
    for (const int64_t fanout : plan.fanouts[type]) RF_RETURN_IF_ERROR(CheckFanout(fanout));
  }
  return absl::OkStatus();
}

absl::Status PlanOrder(const SampleRequest& request, const GraphSchema& schema, SamplePlan& plan) {
  if (plan.by_time && !request.weights.empty())
    return InvalidArgument("a sample is drawn by weight or by time, and not by both");
  if (request.latest && !plan.by_time) return InvalidArgument("the latest edges need times");
  plan.node_values.resize(schema.node_types.size());
  plan.edge_values.resize(schema.edge_types.size());
  for (const Table& table : plan.by_time ? request.times : request.weights) {
    RF_ASSIGN_OR_RETURN(const SamplePlan::TableType of, TypeOfTable(table, schema));
    const Table*& place = (of.is_of_nodes ? plan.node_values : plan.edge_values)[of.type];
    if (place != nullptr) {
      return InvalidArgument("the tables ", Quote(place->name()), " and ", Quote(table.name()),
                             " are of the same type");
    }
    place = &table;
  }
  for (size_t type = 0; type < schema.edge_types.size(); ++type) {
    const Table* const own = plan.edge_values[type];
    plan.order_tables.push_back(
        own != nullptr ? own : plan.node_values[schema.edge_types[type].Neighbor(plan.outgoing)]);
  }
  return absl::OkStatus();
}

// `own` is the table that has the seeds' own times, if any.
absl::Status CheckSeedTimes(std::span<const int64_t> times, size_t seeds, const Table* own,
                            const SamplePlan& plan) {
  if (!plan.by_time && !times.empty())
    return InvalidArgument("they have times, but the sample is not by time");
  if (!plan.by_time || times.size() == seeds || (times.empty() && own != nullptr))
    return absl::OkStatus();
  return InvalidArgument(
      "to sample by time, each needs a time (in PyG, its input_time), and there are ", times.size(),
      " times for ", seeds, " seeds");
}

absl::StatusOr<size_t> FindReverseType(const SeedLinks& links, const GraphSchema& schema,
                                       size_t type) {
  const GraphSchema::Relation& forward = schema.edge_types[type];
  const std::vector<std::string> parts = absl::StrSplit(TypeNameOf(forward.policy), ':');
  std::string name = links.reverse_type;
  if (name.empty()) {
    name = Cat(parts[2], ":rev_", parts[1], ":", parts[0]);
    if (forward.source == forward.target && !schema.FindEdgeType(name).ok()) return type;
  }
  RF_ASSIGN_OR_RETURN(const size_t found, Annotate(schema.FindEdgeType(name), "the reverse type"));
  const GraphSchema::Relation& reverse = schema.edge_types[found];
  if (reverse.source == forward.target && reverse.target == forward.source) return found;
  return InvalidArgument("the reverse type ", Quote(name), " does not lead from ", Quote(parts[2]),
                         " to ", Quote(parts[0]));
}

absl::StatusOr<SamplePlan::LinkTypes> CheckLinks(const SeedLinks& links,
                                                 const GraphSchema& schema) {
  SamplePlan::LinkTypes types;
  RF_ASSIGN_OR_RETURN(types.type, schema.FindEdgeType(links.type));
  const GraphSchema::Relation& type = schema.edge_types[types.type];
  if (links.sources.size() != links.targets.size() ||
      (!links.edge_ids.empty() && !links.sources.empty()))
    return InvalidArgument("give edge ids, or else as many sources as targets");
  RF_RETURN_IF_ERROR(type.policy.CheckIds(links.edge_ids));
  RF_RETURN_IF_ERROR(Annotate(schema.node_types[type.source].CheckIds(links.sources), "sources"));
  RF_RETURN_IF_ERROR(Annotate(schema.node_types[type.target].CheckIds(links.targets), "targets"));
  if (links.exclude == SeedLinks::Exclude::kLinksAndReverses) {
    RF_ASSIGN_OR_RETURN(types.reverse, FindReverseType(links, schema, types.type));
  }
  return types;
}

absl::Status PlanLinks(const SeedLinks& links, const GraphSchema& schema, int64_t max_edges,
                       SamplePlan& plan) {
  RF_ASSIGN_OR_RETURN(plan.links, CheckLinks(links, schema));
  const size_t count = links.edge_ids.size() + links.sources.size();
  if (links.negatives < 0 || links.negatives > max_edges / std::max<int64_t>(count, 1))
    return InvalidArgument("there cannot be ", links.negatives, " negatives for each of ", count);
  const Table* const own = links.edge_ids.empty() ? nullptr : plan.edge_values[plan.links.type];
  return CheckSeedTimes(links.times, count, own, plan);
}

}  // namespace

absl::StatusOr<SamplePlan> SamplePlan::Of(const SampleRequest& request, const GraphSchema& schema) {
  SamplePlan plan;
  plan.outgoing = request.direction == EdgeDirection::kOutgoing;
  plan.by_time = !request.times.empty();
  plan.disjoint = request.disjoint || plan.by_time;
  if (request.max_edges < 0 || request.max_edges > std::numeric_limits<int32_t>::max())
    return InvalidArgument("max_edges is ", request.max_edges, ", outside [0, 2^31)");
  RF_RETURN_IF_ERROR(PlanFanouts(request, schema, plan));
  RF_RETURN_IF_ERROR(PlanOrder(request, schema, plan));
  for (const SeedNodes& seeds : request.nodes) {
    RF_ASSIGN_OR_RETURN(const size_t type, Annotate(schema.FindNodeType(seeds.type), "the seeds"));
    absl::Status status = schema.node_types[type].CheckIds(seeds.ids);
    status.Update(CheckSeedTimes(seeds.times, seeds.ids.size(), plan.node_values[type], plan));
    RF_RETURN_IF_ERROR(Annotate(status, "the seeds",
                                seeds.type.empty() ? "" : Cat(" of type ", Quote(seeds.type))));
    plan.seed_types.push_back(type);
  }
  if (request.links) {
    RF_RETURN_IF_ERROR(
        Annotate(PlanLinks(*request.links, schema, request.max_edges, plan), "the links"));
  }
  if (request.excluded_links) {
    RF_ASSIGN_OR_RETURN(plan.excluded_links, Annotate(CheckLinks(*request.excluded_links, schema),
                                                      "the excluded links"));
  }
  plan.excluded_ids.resize(schema.edge_types.size());
  for (const auto& [name, ids] : request.excluded_edges) {
    RF_ASSIGN_OR_RETURN(const size_t type,
                        Annotate(schema.FindEdgeType(name), "the excluded edges"));
    RF_RETURN_IF_ERROR(
        Annotate(schema.edge_types[type].policy.CheckIds(ids), "the excluded edges"));
    plan.excluded_ids[type].insert(plan.excluded_ids[type].end(), ids.begin(), ids.end());
  }
  for (const Table& table : request.features) {
    RF_ASSIGN_OR_RETURN(plan.feature_types.emplace_back(), TypeOfTable(table, schema));
  }
  return plan;
}

}  // namespace rowfleet
