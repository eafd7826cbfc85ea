#include "client/graph/sampler.h"

#include "base/status.h"
#include "client/graph/feature_puller.h"
#include "client/graph/sample_plan.h"
#include "client/graph/subgraph_builder.h"
#include "kernels/arithmetic.h"
#include "kernels/random.h"
#include "sampling/hop_sampler.h"

namespace rowfleet {
namespace {

using v1::GraphRequest;

// The seeds' times as they were given, or else from their table.
absl::StatusOr<std::vector<int64_t>> TimesOfSeeds(const std::vector<int64_t>& given, Ids ids,
                                                  const Table* table) {
  if (!given.empty() || ids.empty() || table == nullptr) return given;
  if (table->row_elements() != 1 || IsFloating(table->dtype()))
    return InvalidArgument("the times ", Quote(table->name()), " must be one integer in each row");
  std::vector<std::byte> rows(ids.size() * SizeOf(table->dtype()));
  Shape shape = table->shape();
  shape[0] = std::ssize(ids);
  RF_RETURN_IF_ERROR(table->Read(ids, {rows.data(), table->dtype(), shape}));
  std::vector<int64_t> times(ids.size());
  VisitDType(table->dtype(), [&]<typename T>(std::type_identity<T>) {
    for (size_t i = 0; i < times.size(); ++i)
      times[i] = static_cast<int64_t>(LoadElement<T>(rows.data(), i));
  });
  return times;
}

class Sampler {
 public:
  Sampler(GraphConnection& graph, const SampleRequest& request, const SamplePlan& plan,
          SamplingResources& resources)
      : graph_(graph),
        schema_(graph.schema()),
        request_(request),
        plan_(plan),
        features_(*graph.client(), request.features, *resources.buffers, resources.pullers),
        builder_(schema_, plan.outgoing, plan.disjoint, *resources.buffers, out_) {}

  absl::StatusOr<Subgraph> Run() {
    RF_RETURN_IF_ERROR(OpenTheIndex());
    RF_RETURN_IF_ERROR(AddSeedNodes());
    if (request_.links) RF_RETURN_IF_ERROR(AddSeedLinks(*request_.links));
    builder_.EndHopOfNodes();
    if (request_.excluded_links)
      RF_RETURN_IF_ERROR(FindAndExclude(*request_.excluded_links, plan_.excluded_links).status());
    for (size_t type = 0; type < schema_.edge_types.size(); ++type) {
      for (const int64_t id : plan_.excluded_ids[type]) builder_.ExcludeEdge(type, id);
    }
    for (size_t hop = 0; hop < plan_.hops; ++hop) {
      RF_RETURN_IF_ERROR(
          Annotate(hop + 1 < plan_.hops ? Expand(hop) : ExpandWhilePulling(hop), "hop ", hop + 1));
      builder_.EndHopOfNodes();
    }
    if (request_.induced) {
      out_.edges.assign(schema_.edge_types.size(), {});
      RF_RETURN_IF_ERROR(Annotate(Expand(plan_.hops), "the induced edges"));
    }
    std::vector<FeaturePuller::Wanted> wanted;
    for (const auto [is_of_nodes, type] : plan_.feature_types)
      wanted.push_back({is_of_nodes ? out_.nodes[type].ids : out_.edges[type].ids});
    RF_RETURN_IF_ERROR(features_.Pull(wanted));
    out_.features = features_.Take();
    return std::move(out_);
  }

 private:
  absl::Status OpenTheIndex() {
    v1::GraphIndexKey key;
    key.set_outgoing(plan_.outgoing);
    if (plan_.by_time || !request_.weights.empty()) {
      key.set_order(plan_.by_time ? v1::GraphIndexKey::ORDER_TIME
                                  : v1::GraphIndexKey::ORDER_WEIGHT);
      std::vector<Operation> reads;
      for (const Table* table : plan_.order_tables) {
        key.add_tables(table == nullptr ? 0 : Raw(TableAccess::HandleOf(*table)->id));
        if (table != nullptr)
          reads.push_back({Operation::Kind::kRead, TableAccess::HandleOf(*table)});
      }
      // Like a pull, this sees the client's earlier asynchronous writes.
      RF_RETURN_IF_ERROR(graph_.client()->Run(reads));
    }
    RF_ASSIGN_OR_RETURN(index_, graph_.Index(key));
    return absl::OkStatus();
  }

  absl::Status AddSeedNodes() {
    for (size_t i = 0; i < request_.nodes.size(); ++i) {
      const SeedNodes& seeds = request_.nodes[i];
      const size_t type = plan_.seed_types[i];
      for (const int64_t id : seeds.ids) builder_.AppendSeed(type, id);
      if (!plan_.by_time) continue;
      RF_ASSIGN_OR_RETURN(const auto times,
                          TimesOfSeeds(seeds.times, seeds.ids, plan_.node_values[type]));
      seed_times_.insert(seed_times_.end(), times.begin(), times.end());
    }
    return absl::OkStatus();
  }

  // Finds the links' ends, and leaves out the edges between them that the links say.
  absl::StatusOr<EdgeEnds> FindAndExclude(const SeedLinks& links, SamplePlan::LinkTypes types) {
    EdgeEnds ends{links.sources, links.targets};
    if (!links.edge_ids.empty()) {
      RF_ASSIGN_OR_RETURN(ends, FindEdgeEnds(graph_, types.type, links.edge_ids));
    }
    for (size_t i = 0; i < ends.sources.size() && links.exclude != SeedLinks::Exclude::kNothing;
         ++i) {
      builder_.ExcludeEnds(types.type, ends.sources[i], ends.targets[i]);
      if (types.reverse) builder_.ExcludeEnds(*types.reverse, ends.targets[i], ends.sources[i]);
    }
    return ends;
  }

  absl::Status AddSeedLinks(const SeedLinks& links) {
    const GraphSchema::Relation& type = schema_.edge_types[plan_.links.type];
    RF_ASSIGN_OR_RETURN(const EdgeEnds ends, FindAndExclude(links, plan_.links));
    std::vector<int64_t> times;
    if (plan_.by_time) {
      RF_ASSIGN_OR_RETURN(
          times, TimesOfSeeds(links.times, links.edge_ids, plan_.edge_values[plan_.links.type]));
    }
    const auto add = [&](size_t node_type, int64_t id, size_t link) {
      if (plan_.by_time) seed_times_.push_back(times[link]);
      return builder_.FindOrAppendSeed(node_type, id);
    };
    const size_t count = ends.sources.size();
    for (size_t i = 0; i < count; ++i)
      out_.link_sources.push_back(add(type.source, ends.sources[i], i));
    for (size_t i = 0; i < count; ++i)
      out_.link_targets.push_back(add(type.target, ends.targets[i], i));
    const uint64_t key = RandomBits(~request_.seed, 0);
    for (size_t i = 0; i < count * links.negatives; ++i) {
      const int64_t id = RandomBelow(RandomBits(key, i), schema_.node_types[type.target].rows());
      out_.negative_targets.push_back(add(type.target, id, i / links.negatives));
    }
    return absl::OkStatus();
  }

  // The hop after the last is the search for induced edges.
  absl::Status Expand(size_t hop) {
    const bool induces = hop == plan_.hops;
    std::vector<GraphQuery> queries;
    std::deque<std::vector<int64_t>> times;
    for (size_t type = 0; type < schema_.edge_types.size(); ++type) {
      const size_t expanded = schema_.edge_types[type].Expanded(plan_.outgoing);
      const Subgraph::Nodes& nodes = out_.nodes[expanded];
      const size_t count = induces ? nodes.ids.size() : FrontierSize(expanded);
      const int64_t fanout = induces ? kAllEdges : plan_.fanouts[type][hop];
      out_.edges[type].per_hop.push_back(0);
      if (count == 0 || fanout == 0) continue;
      GraphQuery& query = queries.emplace_back();
      query.request.set_edge_type(type);
      query.request.set_fanout(fanout);
      query.request.set_replace(request_.replace);
      query.request.set_latest(request_.latest);
      query.request.set_seed(RandomBits(RandomBits(request_.seed, hop), type));
      query.request.set_disjoint(plan_.disjoint);
      query.columns.push_back(std::span(nodes.ids).last(count));
      if (plan_.disjoint) query.columns.push_back(std::span(nodes.subgraphs).last(count));
      if (!plan_.by_time || plan_.order_tables[type] == nullptr) continue;
      std::vector<int64_t>& own_times = times.emplace_back();
      for (const int64_t subgraph : query.columns[1]) own_times.push_back(seed_times_[subgraph]);
      query.columns.emplace_back(own_times);
    }
    RF_RETURN_IF_ERROR(CheckRoomFor(queries));
    RF_RETURN_IF_ERROR(Ask(GraphRequest::QUERY_SAMPLE, queries));

    // Adding edges adds nodes, so all the queries' first positions are found before that.
    std::vector<int64_t> firsts;
    for (const GraphQuery& query : queries) {
      const size_t expanded =
          schema_.edge_types[query.request.edge_type()].Expanded(plan_.outgoing);
      firsts.push_back(std::ssize(out_.nodes[expanded].ids) - std::ssize(query.answers));
    }
    for (size_t i = 0; i < queries.size(); ++i) {
      const size_t type = queries[i].request.edge_type();
      Subgraph::Edges& edges = out_.edges[type];
      const int64_t before = std::ssize(edges.ids);
      builder_.AddEdges(
          type, firsts[i], queries[i].answers,
          induces ? SubgraphBuilder::Neighbors::kOnlyKnown : SubgraphBuilder::Neighbors::kAll);
      edges.per_hop.back() = std::ssize(edges.ids) - before;
    }
    return absl::OkStatus();
  }

  absl::Status Ask(GraphRequest::Query kind, std::span<GraphQuery> queries) const {
    for (GraphQuery& query : queries) query.request.set_query(kind);
    return graph_.Ask(index_, queries);
  }

  // If the fanouts alone do not show that the hop fits, the servers count its edges first.
  absl::Status CheckRoomFor(std::span<GraphQuery> queries) const {
    int64_t so_far = 0;
    for (const Subgraph::Edges& edges : out_.edges) so_far += std::ssize(edges.ids);
    int64_t total = so_far;
    for (const GraphQuery& query : queries) {
      const int64_t fanout = query.request.fanout();
      total += fanout == kAllEdges ? request_.max_edges + 1 : fanout * std::ssize(query.columns[0]);
    }
    if (total <= request_.max_edges) return absl::OkStatus();
    RF_RETURN_IF_ERROR(Ask(GraphRequest::QUERY_COUNT, queries));
    total = so_far;
    for (const GraphQuery& query : queries) {
      for (const std::span<const int64_t> count : query.answers) total += count[0];
    }
    if (total <= request_.max_edges) return absl::OkStatus();
    return ResourceExhausted("the sample would have ", total, " edges, and max_edges is ",
                             request_.max_edges,
                             "; use smaller fanouts or fewer seeds, or raise it");
  }

  // How many of a type's nodes the next hop expands. They are the last ones.
  size_t FrontierSize(size_t node_type) const {
    const Subgraph::Nodes& nodes = out_.nodes[node_type];
    return request_.expand_all ? nodes.ids.size() : nodes.per_hop.back();
  }

  // The most nodes of a type that there can be after a hop.
  size_t MostNodesAfter(size_t hop, size_t node_type) const {
    size_t most = out_.nodes[node_type].ids.size();
    for (size_t type = 0; type < schema_.edge_types.size(); ++type) {
      const GraphSchema::Relation& relation = schema_.edge_types[type];
      const int64_t fanout = plan_.fanouts[type][hop];
      if (relation.Neighbor(plan_.outgoing) != node_type) continue;
      most += fanout == kAllEdges ? request_.max_edges
                                  : fanout * FrontierSize(relation.Expanded(plan_.outgoing));
    }
    return most;
  }

  // The last hop is most of the sampling, so other threads pull the rows of the nodes that are
  // known already. Those go where they will stay, which takes room for all the nodes that may yet
  // come.
  absl::Status ExpandWhilePulling(size_t hop) {
    std::vector<FeaturePuller::Wanted> wanted(request_.features.size());
    std::deque<std::vector<int64_t>> ids;  // Copies, as the hop moves the originals.
    size_t bytes = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const auto [is_of_nodes, type] = plan_.feature_types[i];
      if (!is_of_nodes) continue;
      const size_t row_bytes = TableAccess::HandleOf(request_.features[i])->row_bytes();
      const size_t most = MostNodesAfter(hop, type);
      if (most > SamplingResources::kMostIdleBytes / 2 / row_bytes) continue;
      wanted[i] = {ids.emplace_back(out_.nodes[type].ids), most};
      bytes += wanted[i].ids.size() * row_bytes;
    }
    if (bytes < FeaturePuller::kSliceBytes) return Expand(hop);
    return features_.Pull(wanted, [&] { return Expand(hop); });
  }

  GraphConnection& graph_;
  const GraphSchema& schema_;
  const SampleRequest& request_;
  const SamplePlan& plan_;
  FeaturePuller features_;
  OpenIndex index_;
  Subgraph out_;
  SubgraphBuilder builder_;
  std::vector<int64_t> seed_times_;  // By subgraph.
};

}  // namespace

absl::StatusOr<Subgraph> RunSample(GraphConnection& graph, const SampleRequest& request,
                                   SamplingResources& resources) {
  RF_ASSIGN_OR_RETURN(const SamplePlan plan, SamplePlan::Of(request, graph.schema()));
  return Sampler(graph, request, plan, resources).Run();
}

absl::StatusOr<EdgeEnds> FindEdgeEnds(GraphConnection& graph, size_t type, Ids ids) {
  RF_ASSIGN_OR_RETURN(const OpenIndex index, graph.Index({}));
  GraphQuery query{.columns = {ids}};
  query.request.set_query(GraphRequest::QUERY_ENDS);
  query.request.set_edge_type(type);
  RF_RETURN_IF_ERROR(graph.Ask(index, {&query, 1}));
  EdgeEnds ends;
  for (const std::span<const int64_t> pair : query.answers) {
    ends.sources.push_back(pair[0]);
    ends.targets.push_back(pair[1]);
  }
  return ends;
}

}  // namespace rowfleet
