#include "partition/graph/node_weights.h"

#include <algorithm>
#include <numeric>

namespace rowfleet {
namespace {

struct Mask {
  const NodeType* type;
  const Feature* feature;
  std::optional<double> value;  // Without one, all that is not zero counts.
};

// `wanted` is "NAME", "TYPE~NAME", or either of them and "=VALUE".
absl::StatusOr<Mask> FindMask(const InputGraph& graph, const std::string& wanted) {
  const size_t mark = wanted.find('=');
  const std::string name = wanted.substr(0, mark);
  std::vector<Mask> found;
  for (const NodeType& type : graph.node_types) {
    for (const Feature& feature : type.features) {
      if (feature.name == name || Cat(type.name, "~", feature.name) == name)
        found.push_back({&type, &feature});
    }
  }
  if (found.size() != 1 || RowElements(found[0].feature->tensor.shape) != 1) {
    return InvalidArgument("--balance ", Quote(name), " is neither \"edges\" nor exactly one node ",
                           "feature with one value for each node, such as train_mask or user~mask");
  }
  Mask& mask = found[0];
  const std::vector<std::string>& classes = mask.feature->classes;
  if (mark == std::string::npos && classes.empty()) return mask;
  const std::string value = mark == std::string::npos ? "" : wanted.substr(mark + 1);
  const auto known = std::ranges::find(classes, value);
  mask.value = known != classes.end() ? known - classes.begin() : ParseNumber(value);
  if (mask.value) return mask;
  return InvalidArgument("--balance ", Quote(wanted), " needs a value that the feature has, as in ",
                         name, "=", classes.empty() ? "1" : classes[0]);
}

template <typename Visitor>
absl::Status ForEachMarked(const Mask& mask, Visitor visit) {
  const StoredTensor& tensor = mask.feature->tensor;
  std::vector<int64_t> rows;
  std::vector<std::byte> block;
  for (int64_t first = 0; first < tensor.shape[0]; first += std::ssize(rows)) {
    rows.resize(std::min<int64_t>(tensor.shape[0] - first, 1 << 16));
    std::iota(rows.begin(), rows.end(), first);
    block.resize(rows.size() * tensor.row_bytes());
    RF_RETURN_IF_ERROR(tensor.ReadRows(rows, block.data()));
    VisitDType(tensor.dtype, [&]<typename T>(std::type_identity<T>) {
      for (size_t i = 0; i < rows.size(); ++i) {
        const auto value = static_cast<float>(reinterpret_cast<const T*>(block.data())[i]);
        if (mask.value ? value == static_cast<float>(*mask.value) : value > 0 || value < 0)
          visit(mask.type->first + rows[i]);
      }
    });
  }
  return absl::OkStatus();
}

// The constraint of each type of node. Small types, which could not be shared out evenly anyway,
// count with the largest.
std::vector<size_t> ConstrainTypes(const InputGraph& graph, int64_t parts, NodeWeights& weights) {
  constexpr size_t kMostTypes = 8;
  std::vector<size_t> by_size(graph.node_types.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(),
                           [&](size_t type) { return graph.node_types[type].count(); });
  std::vector<size_t> constraint_of(by_size.size());
  for (const size_t index : by_size) {
    const NodeType& type = graph.node_types[index];
    if (!weights.names.empty() &&
        (type.count() < 32 * parts || weights.constraints() == kMostTypes))
      break;
    constraint_of[index] = weights.constraints();
    weights.names.push_back(type.name);
  }
  if (weights.constraints() == 1) weights.names = {"nodes"};
  return constraint_of;
}

}  // namespace

absl::StatusOr<NodeWeights> NodeWeights::Of(const InputGraph& graph, const PartitionJob& job) {
  const GraphPartitionOptions& options = job.options;
  NodeWeights weights;
  const std::vector<size_t> constraint_of = ConstrainTypes(
      graph, std::max<int64_t>(options.parts, std::ssize(options.capacities)), weights);
  size_t constraint = weights.constraints();
  weights.names.insert(weights.names.end(), options.balance.begin(), options.balance.end());
  const size_t width = weights.constraints();
  RF_RETURN_IF_ERROR(job.CheckMemory(graph.nodes, width * sizeof(float)));
  weights.values.resize(graph.nodes * width);
  weights.totals.resize(width);
  const auto add = [&](int64_t node, size_t to) {
    weights.values[node * width + to] += 1;
    weights.totals[to] += 1;
  };
  for (size_t index = 0; index < graph.node_types.size(); ++index) {
    const NodeType& type = graph.node_types[index];
    for (int64_t node = 0; node < type.count(); ++node)
      add(type.first + node, constraint_of[index]);
  }
  for (const std::string& wanted : options.balance) {
    for (size_t type = 0; wanted == "edges" && type < graph.edge_types.size(); ++type) {
      RF_RETURN_IF_ERROR(graph.edge_types[type].ForEach(
          [&](const Edge& edge, int64_t, bool) { add(edge.target, constraint); }));
    }
    if (wanted != "edges") {
      RF_ASSIGN_OR_RETURN(const Mask mask, FindMask(graph, wanted));
      RF_RETURN_IF_ERROR(ForEachMarked(mask, [&](int64_t node) { add(node, constraint); }));
    }
    if (weights.totals[constraint++] == 0)
      return InvalidArgument("--balance ", Quote(wanted), " finds nothing to share out");
  }
  return weights;
}

}  // namespace rowfleet
