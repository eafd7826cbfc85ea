// Binds Graph. sampling.py checks and converts the arguments, and gives the results their shapes.
#include <nanobind/ndarray.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/unique_ptr.h>

#include "python/native/pending_call.h"

namespace rowfleet {
namespace {

using PyGraph = Threaded<Graph>;

std::vector<int64_t> CopyIds(nb::handle buffer) {
  const Borrowed memory(buffer);
  const std::span<int64_t> ids = memory.as<int64_t>();
  return {ids.begin(), ids.end()};
}

std::vector<Table> ToTables(nb::handle list) {
  std::vector<Table> tables;
  for (const nb::handle table : list) tables.push_back(*nb::cast<const Threaded<Table>&>(table));
  return tables;
}

EdgeDirection ToDirection(bool outgoing) {
  return outgoing ? EdgeDirection::kOutgoing : EdgeDirection::kIncoming;
}

SeedLinks ToSeedLinks(const nb::dict& given) {
  SeedLinks links{CopyIds(given["edge_ids"]), CopyIds(given["sources"]), CopyIds(given["targets"])};
  links.times = CopyIds(given["times"]);
  links.exclude = static_cast<SeedLinks::Exclude>(nb::cast<int>(given["exclude"]));
  ReadOption(given, "type", links.type);
  ReadOption(given, "negatives", links.negatives);
  ReadOption(given, "reverse_type", links.reverse_type);
  return links;
}

SampleRequest ToSampleRequest(const nb::dict& given) {
  SampleRequest request;
  for (const nb::handle seeds : given["nodes"])
    request.nodes.push_back(
        {CopyIds(seeds[0]), nb::cast<std::string>(seeds[1]), CopyIds(seeds[2])});
  if (!given["links"].is_none()) request.links = ToSeedLinks(nb::cast<nb::dict>(given["links"]));
  if (!given["excluded_links"].is_none())
    request.excluded_links = ToSeedLinks(nb::cast<nb::dict>(given["excluded_links"]));
  for (const auto [type, ids] : nb::cast<nb::dict>(given["excluded_edges"]))
    request.excluded_edges[nb::cast<std::string>(type)] = CopyIds(ids);
  request.direction = ToDirection(nb::cast<bool>(given["outgoing"]));
  request.weights = ToTables(given["weights"]);
  request.times = ToTables(given["times"]);
  request.features = ToTables(given["features"]);
  ReadOption(given, "fanouts", request.fanouts);
  ReadOption(given, "type_fanouts", request.type_fanouts);
  ReadOption(given, "seed", request.seed);
  ReadOption(given, "replace", request.replace);
  ReadOption(given, "expand_all", request.expand_all);
  ReadOption(given, "disjoint", request.disjoint);
  ReadOption(given, "induced", request.induced);
  ReadOption(given, "latest", request.latest);
  ReadOption(given, "max_edges", request.max_edges);
  return request;
}

// A flat NumPy array of `count` elements at `data`, which `owner` keeps alive.
template <typename T, typename Owner>
nb::object ArrayOwning(T* data, size_t count, Owner owner) {
  const nb::capsule keeper(new Owner(std::move(owner)), [](void* kept) noexcept {
    // In a forked child, the lock of the memory's pool may be held by a thread that is not there.
    if (!IsForked()) delete static_cast<Owner*>(kept);
  });
  return nb::cast(nb::ndarray<nb::numpy, T, nb::ndim<1>>(data, {count}, keeper));
}

nb::object ToArray(std::vector<int64_t>& values) {
  values.reserve(1);  // NumPy takes a null pointer to mean that it should allocate.
  int64_t* const data = values.data();
  const size_t count = values.size();
  return ArrayOwning(data, count, std::move(values));
}

// Moves the subgraph's memory into arrays.
nb::tuple TakeSubgraph(Subgraph& subgraph) {
  nb::list nodes;
  nb::list edges;
  nb::list features;
  for (Subgraph::Nodes& type : subgraph.nodes)
    nodes.append(nb::make_tuple(ToArray(type.ids), ToArray(type.subgraphs), type.per_hop));
  for (Subgraph::Edges& type : subgraph.edges) {
    edges.append(nb::make_tuple(ToArray(type.sources), ToArray(type.targets), ToArray(type.ids),
                                type.per_hop));
  }
  for (Subgraph::Rows& rows : subgraph.features) {
    features.append(ArrayOwning(reinterpret_cast<uint8_t*>(rows.view.data()),
                                rows.view.size() * SizeOf(rows.view.dtype()),
                                std::move(rows.memory)));
  }
  return nb::make_tuple(
      nodes, edges, features,
      nb::make_tuple(ToArray(subgraph.link_sources), ToArray(subgraph.link_targets),
                     ToArray(subgraph.negative_targets)));
}

}  // namespace

void BindSampling(nb::module_& module) {
  nb::class_<Subgraph>(module, "Subgraph").def("take", TakeSubgraph);
  module.def("open_graph", [](const Threaded<Client>& client) {
    return PyGraph(Blocking([&] { return client->OpenGraph(); }));
  });
  nb::class_<PyGraph>(module, "Graph")
      .def("attributes",
           [](const PyGraph& graph) {
             return std::tuple(graph->name(), graph->node_types(), graph->edge_types());
           })
      .def("feature",
           [](const PyGraph& graph, const std::string& name, bool of_nodes) {
             nb::list tables;
             for (Table& table : Blocking([&] {
                    return of_nodes ? graph->NodeFeature(name) : graph->EdgeFeature(name);
                  }))
               tables.append(Threaded<Table>(std::move(table)));
             return tables;
           })
      .def("sample",
           [](const PyGraph& graph, const nb::dict& given) {
             const SampleRequest request = ToSampleRequest(given);
             Subgraph subgraph = Blocking([&] { return graph->Sample(request); });
             return TakeSubgraph(subgraph);
           })
      .def("start_sample",
           [](const PyGraph& graph, const nb::dict& given) {
             SampleRequest request = ToSampleRequest(given);
             const auto out = std::make_shared<Subgraph>();
             auto call = std::make_unique<PendingCall>(
                 BorrowedBuffers(), [&] { return graph->SampleAsync(std::move(request), *out); },
                 out);
             return nb::make_tuple(std::move(call), out);
           })
      .def("degrees",
           [](const PyGraph& graph, nb::handle given, const std::string& type, bool outgoing) {
             const Borrowed nodes(given);
             std::vector<int64_t> degrees = Blocking(
                 [&] { return graph->Degrees(nodes.as<int64_t>(), type, ToDirection(outgoing)); });
             return ToArray(degrees);
           })
      .def("find_edges", [](const PyGraph& graph, nb::handle given, const std::string& type) {
        const Borrowed ids(given);
        EdgeEnds ends = Blocking([&] { return graph->FindEdges(ids.as<int64_t>(), type); });
        return nb::make_tuple(ToArray(ends.sources), ToArray(ends.targets));
      });
}

}  // namespace rowfleet
