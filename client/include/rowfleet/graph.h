// Sampling the graph that the servers were given with --part-config. Get a Graph from
// Client::OpenGraph(). docs/sampling.md is the guide.
//
// A node or an edge is known by its type and its id within the type, which is also its row in the
// type's tables. A node type is named as in "user", and an edge type as in "user:buys:item", or by
// its relation alone if no other has that. An empty name stands for a graph's only type.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "rowfleet/future.h"
#include "rowfleet/table.h"

namespace rowfleet {

class GraphCore;

enum class EdgeDirection { kIncoming, kOutgoing };

struct SeedNodes {
  std::vector<int64_t> ids;
  std::string type = {};
  // For sampling by time: one for each id. By default they are the nodes' own times.
  std::vector<int64_t> times = {};
};

// Pairs of nodes whose ends become seeds, for link prediction.
struct SeedLinks {
  enum class Exclude { kNothing, kLinks, kLinksAndReverses };

  // Either edges of the graph, or any pairs.
  std::vector<int64_t> edge_ids = {};
  std::vector<int64_t> sources = {};
  std::vector<int64_t> targets = {};

  std::string type = {};
  // For sampling by time: one for each link. By default they are the edges' own times.
  std::vector<int64_t> times = {};
  // So many other targets are drawn for each link, uniformly. They may happen to be real ones.
  int64_t negatives = 0;
  // Drops the sampled edges of `type` that join a link's ends, and maybe those of `reverse_type`
  // that join them the other way. By default that is `type`, or else the type "rev_" + its
  // relation.
  Exclude exclude = Exclude::kNothing;
  std::string reverse_type = {};
};

struct SampleRequest {
  std::vector<SeedNodes> nodes = {};
  std::optional<SeedLinks> links = {};

  // For each hop, starting at the seeds: the most edges of each type for a node, or -1 for all.
  std::vector<int64_t> fanouts = {};
  // For these edge types, in place of `fanouts`. If that is empty, every type must be here.
  std::map<std::string, std::vector<int64_t>> type_fanouts = {};

  // The same request gives the same subgraph, through retries and failovers.
  uint64_t seed = 0;
  bool replace = false;
  EdgeDirection direction = EdgeDirection::kIncoming;

  // Each hop expands all the nodes so far, as DGL's blocks need, and not only the newest.
  bool expand_all = false;
  // Each seed gets a subgraph of its own. Sampling by time implies it.
  bool disjoint = false;
  // In place of the edges that were drawn, the result has all edges between the nodes found.
  bool induced = false;

  // Tables with a number for each edge of a type, or for each node of the neighbours' type. A type
  // that has neither is drawn uniformly. Give weights or times, and not both.
  std::vector<Table> weights = {};  // An edge of weight 0 is never drawn.
  std::vector<Table> times = {};    // Only edges that are not after their seed's time are drawn.
  bool latest = false;              // The latest of those are taken, and not a random choice.

  // Ids by edge type. Like the links, these edges are dropped after they have been drawn.
  std::map<std::string, std::vector<int64_t>> excluded_edges = {};
  // Links that are not seeds, and are left out as their `exclude` says.
  std::optional<SeedLinks> excluded_links = {};

  // Tables of the graph's types, from which to pull the rows of the sampled nodes and edges.
  std::vector<Table> features = {};

  // A sample that would have more edges fails, before they are drawn.
  int64_t max_edges = 100'000'000;
};

// The result of sampling. A *position* is an index into the `ids` of the nodes of a type.
struct Subgraph {
  struct Nodes {
    std::vector<int64_t> ids;        // The seeds first, as given, and then each hop's new nodes.
    std::vector<int64_t> subgraphs;  // If disjoint: for each node, the number of its seed.
    std::vector<int64_t> per_hop;    // The number of seeds, and then of each hop's new nodes.
  };

  // An incoming edge's source is the neighbour, and its target the node that was expanded.
  struct Edges {
    std::vector<int64_t> sources;  // Positions.
    std::vector<int64_t> targets;
    std::vector<int64_t> ids;
    std::vector<int64_t> per_hop;  // If induced, it has only their total.
  };

  // A table's row for each of the nodes or edges of its type.
  struct Rows {
    MutableTensorView view;
    std::shared_ptr<void> memory;  // Keeps the view valid.
  };

  // In the order of the graph's types.
  std::vector<Nodes> nodes;
  std::vector<Edges> edges;

  std::vector<Rows> features;  // In the order of the request's.

  // The positions of the links' ends, and of their negative targets as [links, negatives].
  std::vector<int64_t> link_sources;
  std::vector<int64_t> link_targets;
  std::vector<int64_t> negative_targets;
};

struct EdgeEnds {
  std::vector<int64_t> sources;
  std::vector<int64_t> targets;
};

// A handle to the graph. Thread-safe and cheap to copy. Its calls fail once its client is closed.
// Destroying the last copy waits for the asynchronous calls.
class Graph {
 public:
  const std::string& name() const;

  // Each type's policy, which is named "node~TYPE" or "edge~SRC:REL:DST", and has its count.
  std::vector<Policy> node_types() const;
  std::vector<Policy> edge_types() const;

  // Opens the tables "node~TYPE~name", or "edge~SRC:REL:DST~name", of all the types that have one.
  absl::StatusOr<std::vector<Table>> NodeFeature(const std::string& name) const;
  absl::StatusOr<std::vector<Table>> EdgeFeature(const std::string& name) const;

  absl::StatusOr<Subgraph> Sample(const SampleRequest& request) const;

  // Borrows `out` until it is done. A few samples run at once, on threads of their own. Flush() and
  // Barrier() do not wait for them, and their features may include pushes that are made later.
  Future SampleAsync(SampleRequest request, Subgraph& out) const;

  absl::StatusOr<std::vector<int64_t>> Degrees(
      Ids nodes, const std::string& edge_type = {},
      EdgeDirection direction = EdgeDirection::kIncoming) const;

  absl::StatusOr<EdgeEnds> FindEdges(Ids edge_ids, const std::string& edge_type = {}) const;

 private:
  friend class Client;

  explicit Graph(std::shared_ptr<GraphCore> core) : core_(std::move(core)) {}

  std::shared_ptr<GraphCore> core_;
};

}  // namespace rowfleet
