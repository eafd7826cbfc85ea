#include "sampling/partition_edges.h"

#include <algorithm>

#include "base/status.h"
#include "tensor/files/dgl_graph_file.h"

namespace rowfleet {
namespace {

// Turns DGL's homogeneous ids, which run by partition first and by type second, into each type's.
class HomogeneousIds {
 public:
  struct Typed {
    size_t type;
    int64_t id;
  };

  explicit HomogeneousIds(const std::vector<Policy>& types) {
    for (int partition = 0; partition < types[0].partitions(); ++partition) {
      for (size_t type = 0; type < types.size(); ++type) {
        const IdRun run = RunOf(types[type], partition);
        // One type needs only one run, and so no search.
        if (run.count > 0 && (firsts_.empty() || firsts_.back().type != type)) {
          starts_.push_back(total_);
          firsts_.push_back({type, run.first});
        }
        total_ += run.count;
      }
    }
  }

  bool Has(int64_t id) const { return id >= 0 && id < total_; }

  Typed ToTyped(int64_t id) const {
    const size_t run = std::ranges::upper_bound(starts_, id) - starts_.begin() - 1;
    return {firsts_[run].type, firsts_[run].id + id - starts_[run]};
  }

 private:
  std::vector<int64_t> starts_;
  std::vector<Typed> firsts_;
  int64_t total_ = 0;
};

absl::Status ReadDglEdges(const DglGraphFile& file, const GraphSchema& schema,
                          const EdgeBlockVisitor& visit) {
  const HomogeneousIds nodes(schema.node_types);
  const HomogeneousIds edges(schema.EdgePolicies());
  std::vector<TypedEdge> typed;
  return file.ForEachBlock([&](const DglGraphFile::Block& block) {
    typed.resize(block.ids.size());
    for (size_t i = 0; i < typed.size(); ++i) {
      if (edges.Has(block.ids[i]) && nodes.Has(block.sources[i]) && nodes.Has(block.targets[i])) {
        const auto [type, id] = edges.ToTyped(block.ids[i]);
        const auto source = nodes.ToTyped(block.sources[i]);
        const auto target = nodes.ToTyped(block.targets[i]);
        typed[i] = {type, id, source.id, target.id};
        const GraphSchema::Relation& relation = schema.edge_types[type];
        if (source.type == relation.source && target.type == relation.target) continue;
      }
      return InvalidArgument("edge ", block.ids[i], ", from node ", block.sources[i], " to node ",
                             block.targets[i], ", does not fit the maps of the JSON");
    }
    return visit(typed);
  });
}

absl::Status ReadListedEdges(const StoredTensor& list, IdRun ids, int64_t nodes,
                             const EdgeBlockVisitor& visit) {
  constexpr int64_t kBlockEdges = 1 << 16;
  std::vector<TypedEdge> typed;
  for (int64_t first = ids.first; ids.Contains(first); first += kBlockEdges) {
    typed.resize(std::min(kBlockEdges, ids.first + ids.count - first));
    RF_ASSIGN_OR_RETURN(const std::vector<int64_t> ends,
                        list.ReadIntegers(first, std::ssize(typed)));
    for (size_t i = 0; i < typed.size(); ++i) {
      typed[i] = {0, first + static_cast<int64_t>(i), ends[2 * i], ends[2 * i + 1]};
      if (IdRun{0, nodes}.Contains(typed[i].source) && IdRun{0, nodes}.Contains(typed[i].target))
        continue;
      return InvalidArgument("edge ", typed[i].id, " has an end outside [0, ", nodes, ")");
    }
    RF_RETURN_IF_ERROR(visit(typed));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<EdgeSource> OpenPartitionEdges(const PartConfig& config, const GraphSchema& schema,
                                              int partition, bool outgoing) {
  if (const std::string& path = config.parts[partition].graph; !path.empty()) {
    RF_ASSIGN_OR_RETURN(const DglGraphFile file, DglGraphFile::Open(path));
    return EdgeSource([=](const EdgeBlockVisitor& visit) {
      return Annotate(ReadDglEdges(file, schema, visit), Quote(path));
    });
  }
  if (config.edge_list.empty() || schema.edge_types.size() > 1) {
    return FailedPrecondition(Quote(config.path), " names no \"part_graph\" for part ", partition,
                              "; GraphBolt's files cannot be read, so have DGL partition the graph",
                              " with use_graphbolt=False");
  }
  RF_ASSIGN_OR_RETURN(const std::vector<StoredTensor> found,
                      FindTensors(config.edge_list, "edges"));
  const Policy& edges = schema.edge_types[0].policy;
  if (found[0].shape != Shape{edges.rows(), 2}) {
    return InvalidArgument(found[0].Describe(), " has the shape ", FormatShape(found[0].shape),
                           ", and its graph has ", edges.rows(), " edges");
  }
  const IdRun ids = outgoing ? IdRun{0, edges.rows()} : RunOf(edges, partition);
  return EdgeSource(
      [list = found[0], ids, nodes = schema.node_types[0].rows()](const EdgeBlockVisitor& visit) {
        return Annotate(ReadListedEdges(list, ids, nodes, visit), list.Describe());
      });
}

}  // namespace rowfleet
