#include "rowfleet/graph.h"

#include "base/status.h"
#include "base/thread.h"
#include "client/graph/sample_queue.h"
#include "client/graph/sampler.h"
#include "rowfleet/client.h"
#include "sampling/hop_sampler.h"

namespace rowfleet {

// What all copies of a Graph share.
class GraphCore final : public Dependent {
 public:
  explicit GraphCore(std::unique_ptr<GraphConnection> opened) : connection(std::move(opened)) {}

  absl::Status Close() override {
    queue.Close();
    return absl::OkStatus();
  }

  absl::Status Sample(const SampleRequest& request, Subgraph& out) {
    return Annotate(CatchExceptions([&] {
                      RF_ASSIGN_OR_RETURN(out, RunSample(*connection, request, resources));
                      return absl::OkStatus();
                    }),
                    "sample");
  }

  const std::unique_ptr<GraphConnection> connection;
  SamplingResources resources;
  SampleQueue queue;  // Last, as its samples use the others.
};

namespace {

absl::StatusOr<std::vector<Table>> OpenFeatureOf(const std::shared_ptr<ClientCore>& client,
                                                 const std::vector<Policy>& types,
                                                 const std::string& name) {
  std::vector<Table> tables;
  for (const Policy& type : types) {
    const absl::StatusOr<Table> table = OpenTableOf(client, Cat(type.name(), "~", name));
    if (absl::IsNotFound(table.status())) continue;
    RF_RETURN_IF_ERROR(table.status());
    tables.push_back(*table);
  }
  if (!tables.empty()) return tables;
  return NotFound("no ", types[0].name().substr(0, 4), " has the feature ", Quote(name),
                  ", which would be a table such as ", Quote(Cat(types[0].name(), "~", name)));
}

}  // namespace

absl::StatusOr<Graph> Client::OpenGraph() const {
  RF_ASSIGN_OR_RETURN(std::unique_ptr<GraphConnection> connection,
                      Annotate(GraphConnection::Open(core_), "open the graph"));
  const auto graph = std::make_shared<GraphCore>(std::move(connection));
  core_->AddDependent(graph);
  return Graph(graph);
}

const std::string& Graph::name() const { return core_->connection->name(); }

std::vector<Policy> Graph::node_types() const { return core_->connection->schema().node_types; }

std::vector<Policy> Graph::edge_types() const { return core_->connection->schema().EdgePolicies(); }

absl::StatusOr<std::vector<Table>> Graph::NodeFeature(const std::string& name) const {
  return OpenFeatureOf(core_->connection->client(), node_types(), name);
}

absl::StatusOr<std::vector<Table>> Graph::EdgeFeature(const std::string& name) const {
  return OpenFeatureOf(core_->connection->client(), edge_types(), name);
}

absl::StatusOr<Subgraph> Graph::Sample(const SampleRequest& request) const {
  Subgraph out;
  RF_RETURN_IF_ERROR(core_->Sample(request, out));
  return out;
}

Future Graph::SampleAsync(SampleRequest request, Subgraph& out) const {
  return core_->queue.Submit([core = core_.get(), request = std::move(request), &out] {
    return core->Sample(request, out);
  });
}

absl::StatusOr<std::vector<int64_t>> Graph::Degrees(Ids nodes, const std::string& edge_type,
                                                    EdgeDirection direction) const {
  GraphConnection& graph = *core_->connection;
  const GraphSchema& schema = graph.schema();
  v1::GraphIndexKey key;
  key.set_outgoing(direction == EdgeDirection::kOutgoing);
  RF_ASSIGN_OR_RETURN(const size_t type, Annotate(schema.FindEdgeType(edge_type), "degrees"));
  const Policy& policy = schema.node_types[schema.edge_types[type].Expanded(key.outgoing())];
  RF_RETURN_IF_ERROR(Annotate(policy.CheckIds(nodes), "degrees"));
  RF_ASSIGN_OR_RETURN(const OpenIndex index, Annotate(graph.Index(key), "degrees"));
  GraphQuery query{.columns = {nodes}};
  query.request.set_query(v1::GraphRequest::QUERY_COUNT);
  query.request.set_edge_type(type);
  query.request.set_fanout(kAllEdges);
  RF_RETURN_IF_ERROR(Annotate(graph.Ask(index, {&query, 1}), "degrees"));
  std::vector<int64_t> degrees(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) degrees[i] = query.answers[i][0];
  return degrees;
}

absl::StatusOr<EdgeEnds> Graph::FindEdges(Ids edge_ids, const std::string& edge_type) const {
  const GraphSchema& schema = core_->connection->schema();
  RF_ASSIGN_OR_RETURN(const size_t type, Annotate(schema.FindEdgeType(edge_type), "find edges"));
  RF_RETURN_IF_ERROR(Annotate(schema.edge_types[type].policy.CheckIds(edge_ids), "find edges"));
  return Annotate(FindEdgeEnds(*core_->connection, type, edge_ids), "find edges");
}

}  // namespace rowfleet
