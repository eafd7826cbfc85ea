#include "sampling/index_builder.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/status.h"
#include "base/system_memory.h"
#include "kernels/arithmetic.h"

namespace rowfleet {
namespace {

// Reads the values of a plain index's edges, in the order of their positions.
template <typename Value>
class ValueCursor {
 public:
  ValueCursor(const Adjacency& plain, const EdgeValues& values,
              const std::function<absl::Status()>& check)
      : plain_(plain), values_(values), check_(check) {}

  int64_t IdAt(int64_t position) const {
    return values_.of_neighbors ? plain_.neighbors[position]
                                : plain_.edge_ids.first + plain_.local_ids[position];
  }

  absl::StatusOr<Value> At(int64_t position) {
    if (!loaded_.Contains(position)) RF_RETURN_IF_ERROR(LoadFrom(position));
    if (values_.read == nullptr) return Value{};
    return VisitDType(values_.dtype, [&]<typename T>(std::type_identity<T>) {
      return static_cast<Value>(LoadElement<T>(block_.data(), position - loaded_.first));
    });
  }

 private:
  absl::Status LoadFrom(int64_t position) {
    constexpr int64_t kBlockValues = 1 << 18;
    loaded_ = {position, std::min(kBlockValues, plain_.edges - position)};
    RF_RETURN_IF_ERROR(check_());
    if (values_.read == nullptr) return absl::OkStatus();
    std::vector<int64_t> ids(loaded_.count);
    for (int64_t i = 0; i < loaded_.count; ++i) ids[i] = IdAt(position + i);
    block_.resize(ids.size() * SizeOf(values_.dtype));
    return values_.read(ids, block_.data());
  }

  const Adjacency& plain_;
  const EdgeValues& values_;
  const std::function<absl::Status()>& check_;
  IdRun loaded_;
  std::vector<std::byte> block_;
};

// `Value` is double for weights, and otherwise int64_t.
template <typename Value>
absl::Status SortEachNodesEdges(const Adjacency& plain, const EdgeValues& values,
                                const Adjacency& ordered,
                                const std::function<absl::Status()>& check) {
  constexpr bool kIsWeight = std::is_same_v<Value, double>;
  ValueCursor<Value> cursor(plain, values, check);
  std::vector<std::pair<Value, int64_t>> edges;  // Each with its position in `plain`.
  int64_t next = 0;
  for (int64_t node = 0; node < plain.nodes.count; ++node) {
    const int64_t begin = plain.offsets[node];
    const int64_t end = plain.offsets[node + 1];
    if (static_cast<size_t>(end - begin) > edges.capacity()) {
      RF_RETURN_IF_ERROR(CheckSpareMemory(2 * (end - begin) * sizeof(edges[0])));
      edges.reserve(2 * (end - begin));
    }
    edges.clear();
    for (int64_t position = begin; position < end; ++position) {
      RF_ASSIGN_OR_RETURN(const Value value, cursor.At(position));
      if (kIsWeight && !(value >= 0 && std::isfinite(value))) {
        return InvalidArgument(values.of_neighbors ? "node " : "edge ", cursor.IdAt(position),
                               " has the weight ", value, "; weights are finite and not negative");
      }
      if (!kIsWeight || value > 0) edges.emplace_back(value, position);
    }
    std::ranges::sort(edges);
    double sum = 0;
    for (const auto& [value, position] : edges) {
      ordered.neighbors.Set(next, plain.neighbors[position]);
      ordered.local_ids.Set(next, plain.local_ids[position]);
      if constexpr (kIsWeight) {
        // Only the ratios count, and these cannot add up to infinity.
        sum += std::max(value / edges.back().first, 0x1p-900);
        ordered.cumulative_weights[next] = sum;
      } else if (ordered.times != nullptr) {
        ordered.times[next] = value;
      }
      ++next;
    }
    ordered.offsets.Set(node + 1, next);
  }
  return absl::OkStatus();
}

}  // namespace

template <typename Visitor>
absl::Status IndexBuilder::ForEachOwnEdge(Visitor visit) {
  return source_([&](std::span<const TypedEdge> block) {
    for (const TypedEdge& edge : block) {
      const AdjacencyShape& shape = shapes_[edge.type];
      const int64_t node = outgoing_ ? edge.source : edge.target;
      const bool is_own = shape.nodes.Contains(node);
      if (!outgoing_ && is_own != shape.edge_ids.Contains(edge.id)) {
        return InvalidArgument("edge ", edge.id, " is not in the part of its target, node ", node,
                               ", by the maps of the JSON");
      }
      if (is_own) RF_RETURN_IF_ERROR(visit(edge, slots_[edge.type][node - shape.nodes.first]));
    }
    return absl::OkStatus();
  });
}

std::vector<AdjacencyShape> PlainShapes(const GraphSchema& schema, int partition, bool outgoing) {
  std::vector<AdjacencyShape> shapes;
  shapes.reserve(schema.edge_types.size());
  for (const GraphSchema::Relation& type : schema.edge_types) {
    shapes.push_back(
        {.nodes = RunOf(schema.node_types[type.Expanded(outgoing)], partition),
         .neighbor_limit = schema.node_types[type.Neighbor(outgoing)].rows(),
         .edge_ids = outgoing ? IdRun{0, type.policy.rows()} : RunOf(type.policy, partition),
         .edges = 0,
         .has_positions = outgoing ? 0 : 1});
  }
  return shapes;
}

absl::StatusOr<IndexBuilder> IndexBuilder::Count(const GraphSchema& schema, int partition,
                                                 bool outgoing, EdgeSource source) {
  IndexBuilder builder(outgoing, std::move(source));
  builder.shapes_ = PlainShapes(schema, partition, outgoing);
  for (const AdjacencyShape& shape : builder.shapes_) {
    RF_RETURN_IF_ERROR(CheckSpareMemory(shape.nodes.count * sizeof(int64_t)));
    builder.slots_.emplace_back(shape.nodes.count);
  }
  RF_RETURN_IF_ERROR(builder.ForEachOwnEdge([&](const TypedEdge& edge, int64_t& degree) {
    ++degree;
    ++builder.shapes_[edge.type].edges;
    return absl::OkStatus();
  }));
  for (size_t type = 0; !outgoing && type < builder.shapes_.size(); ++type) {
    const AdjacencyShape& shape = builder.shapes_[type];
    if (shape.edges == shape.edge_ids.count) continue;
    return InvalidArgument("the files have ", shape.edges, " edges of ",
                           Quote(TypeNameOf(schema.edge_types[type].policy)), " for part ",
                           partition, ", and the JSON says ", shape.edge_ids.count);
  }
  return builder;
}

absl::Status IndexBuilder::Fill(const GraphIndex& index) {
  for (size_t type = 0; type < slots_.size(); ++type) {
    int64_t next = 0;
    for (int64_t node = 0; int64_t & slot : slots_[type]) {
      next += std::exchange(slot, next);
      index.types()[type].offsets.Set(++node, next);
    }
  }
  RF_RETURN_IF_ERROR(ForEachOwnEdge([&](const TypedEdge& edge, int64_t& next) {
    const Adjacency& adjacency = index.types()[edge.type];
    if (next == adjacency.edges) return Aborted("the file has changed while it was read");
    const int64_t local_id = edge.id - adjacency.edge_ids.first;
    adjacency.neighbors.Set(next, outgoing_ ? edge.target : edge.source);
    adjacency.local_ids.Set(next, local_id);
    if (adjacency.has_positions != 0) adjacency.positions.Set(local_id, next);
    ++next;
    return absl::OkStatus();
  }));
  slots_.clear();
  // There are as many edges as ids, so if one id is used twice, another is missing.
  for (const Adjacency& adjacency : index.types()) {
    for (int64_t id = 0; adjacency.has_positions != 0 && id < adjacency.edges; ++id) {
      if (adjacency.positions[id] == 0 && adjacency.local_ids[0] != id)
        return InvalidArgument("the files lack edge ", adjacency.edge_ids.first + id);
    }
  }
  return absl::OkStatus();
}

std::vector<AdjacencyShape> OrderedShapes(const GraphIndex& plain, EdgeOrder order,
                                          std::span<const EdgeValues> values) {
  std::vector<AdjacencyShape> shapes(plain.types().begin(), plain.types().end());
  for (size_t type = 0; type < shapes.size(); ++type) {
    shapes[type].has_positions = 0;
    if (values[type].read != nullptr) shapes[type].order = order;
  }
  return shapes;
}

absl::Status FillOrdered(const GraphIndex& plain, std::span<const EdgeValues> values,
                         const GraphIndex& ordered, const std::function<absl::Status()>& check) {
  for (size_t type = 0; type < values.size(); ++type) {
    const Adjacency& out = ordered.types()[type];
    const auto sort =
        out.order == EdgeOrder::kWeight ? SortEachNodesEdges<double> : SortEachNodesEdges<int64_t>;
    RF_RETURN_IF_ERROR(sort(plain.types()[type], values[type], out, check));
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
