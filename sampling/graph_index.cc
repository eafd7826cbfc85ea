#include "sampling/graph_index.h"

#include <algorithm>
#include <bit>

#include "base/status.h"

namespace rowfleet {
namespace {

// Two releases may share or copy an index only if they agree on its layout.
constexpr uint64_t kIndexLayoutVersion = 1;

struct IndexHeader {
  uint64_t layout_version;
  uint64_t types;  // So many AdjacencyShapes follow, and then each type's arrays.
};

size_t BytesToHold(int64_t largest) {
  return (std::bit_width(static_cast<uint64_t>(std::max<int64_t>(largest, 1))) + 7) / 8;
}

}  // namespace

size_t GraphIndex::LayOut(std::span<const AdjacencyShape> shapes, std::byte* start) {
  size_t used = sizeof(IndexHeader) + shapes.size_bytes();
  const auto take = [&](int64_t count, size_t stride) {
    constexpr size_t kWord = sizeof(uint64_t);
    return std::exchange(used, used + (count * stride / kWord + 2) * kWord);
  };
  for (const AdjacencyShape& shape : shapes) {
    const size_t position_width = BytesToHold(shape.edges);
    const size_t neighbor_width = BytesToHold(shape.neighbor_limit - 1);
    const size_t id_width = BytesToHold(shape.edge_ids.count - 1);
    // An edge's neighbour and id lie side by side, so that drawing it misses the cache only once.
    const size_t edge_width = neighbor_width + id_width;
    const size_t offsets = take(shape.nodes.count + 1, position_width);
    const size_t edges = take(shape.edges, edge_width);
    const size_t positions = take(shape.has_positions != 0 ? shape.edges : 0, position_width);
    const size_t values = take(shape.order != EdgeOrder::kNone ? shape.edges : 0, sizeof(int64_t));
    if (start == nullptr) continue;
    Adjacency& type = types_.emplace_back(Adjacency{shape});
    type.offsets = {start + offsets, position_width, position_width};
    type.neighbors = {start + edges, neighbor_width, edge_width};
    type.local_ids = {start + edges + neighbor_width, id_width, edge_width};
    type.positions = {start + positions, position_width, position_width};
    if (shape.order == EdgeOrder::kWeight)
      type.cumulative_weights = reinterpret_cast<double*>(start + values);
    if (shape.order == EdgeOrder::kTime) type.times = reinterpret_cast<int64_t*>(start + values);
  }
  return used;
}

size_t GraphIndex::BytesFor(std::span<const AdjacencyShape> shapes) {
  return GraphIndex().LayOut(shapes, nullptr);
}

GraphIndex GraphIndex::Create(std::span<const AdjacencyShape> shapes, std::span<std::byte> memory) {
  const IndexHeader header{kIndexLayoutVersion, shapes.size()};
  std::memcpy(memory.data(), &header, sizeof header);
  std::ranges::copy(std::as_bytes(shapes), memory.begin() + sizeof header);
  GraphIndex index;
  index.LayOut(shapes, memory.data());
  return index;
}

absl::StatusOr<GraphIndex> GraphIndex::Open(std::span<std::byte> memory) {
  IndexHeader header{};
  if (memory.size() >= sizeof header) std::memcpy(&header, memory.data(), sizeof header);
  if (header.layout_version == kIndexLayoutVersion &&
      header.types <= (memory.size() - sizeof header) / sizeof(AdjacencyShape)) {
    const std::span shapes(reinterpret_cast<const AdjacencyShape*>(memory.data() + sizeof header),
                           header.types);
    if (BytesFor(shapes) == memory.size()) {
      GraphIndex index;
      index.LayOut(shapes, memory.data());
      return index;
    }
  }
  return FailedPrecondition("the graph's index has the layout of another release");
}

int64_t GraphIndex::edges() const {
  int64_t total = 0;
  for (const Adjacency& type : types_) total += type.edges;
  return total;
}

}  // namespace rowfleet
