#include "partition/graph/output/id_files.h"

#include "absl/strings/str_replace.h"
#include "partition/id_map.h"
#include "tensor/files/npy.h"

namespace rowfleet {
namespace {

// A writer of a .npy file of int64 with `width` in each row, and a place at each of the `starts`.
// The last of those is the number of rows.
absl::StatusOr<ScatterWriter> StartIdFile(const std::string& path, std::span<const int64_t> starts,
                                          int64_t width = 1) {
  const Shape shape = width == 1 ? Shape{starts.back()} : Shape{starts.back(), width};
  RF_ASSIGN_OR_RETURN(const ScatterWriter::Place first,
                      StartFile(path, NpyHeader(DType::kInt64, shape)));
  std::vector<ScatterWriter::Place> places;
  for (const int64_t start : starts.first(starts.size() - 1))
    places.push_back({path, first.offset + start * width * int64_t{sizeof(int64_t)}});
  return ScatterWriter(std::move(places));
}

template <typename Lines>
absl::Status WriteLines(const std::string& path, const Lines& lines) {
  RF_ASSIGN_OR_RETURN(ScatterWriter::Place place, StartFile(path, ""));
  ScatterWriter writer({std::move(place)});
  for (const std::string& line : lines) {
    const std::string whole = absl::StrReplaceAll(line, {{"\n", " "}}) + "\n";
    writer.Append(0, whole.data(), whole.size());
  }
  return writer.Finish();
}

absl::Status WriteClasses(const std::vector<Feature>& features, const std::string& prefix) {
  for (const Feature& feature : features) {
    if (!feature.classes.empty())
      RF_RETURN_IF_ERROR(WriteLines(Cat(prefix, feature.name, "_classes.txt"), feature.classes));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteNodeIds(const InputGraph& graph, const Renumbering& renumbering, size_t type,
                          const std::string& folder, std::vector<int64_t>& new_ids) {
  const NodeType& nodes = graph.node_types[type];
  const bool is_plain = nodes.nodes.is_plain();
  std::vector<int64_t> next = renumbering.nodes.starts(type);
  RF_ASSIGN_OR_RETURN(ScatterWriter originals, StartIdFile(folder + kOriginalNodeIds, next));
  RF_ASSIGN_OR_RETURN(ScatterWriter news,
                      StartIdFile(folder + (is_plain ? "new_node_id.npy" : "node_id_pairs.npy"),
                                  std::vector<int64_t>{0, nodes.count()}, is_plain ? 1 : 2));
  for (int64_t node = 0; node < nodes.count(); ++node) {
    const size_t part = renumbering.owners[nodes.first + node];
    new_ids[nodes.first + node] = next[part];
    originals.Append(part, nodes.nodes.IdOf(node));
    if (!is_plain) news.Append(0, nodes.nodes.IdOf(node));
    news.Append(0, next[part]++);
  }
  RF_RETURN_IF_ERROR(originals.Finish());
  RF_RETURN_IF_ERROR(news.Finish());
  if (nodes.nodes.is_named())
    RF_RETURN_IF_ERROR(WriteLines(folder + kNodeNames, nodes.nodes.names()));
  return WriteClasses(nodes.features, folder + "node_");
}

absl::StatusOr<ScatterWriter::Place> WriteEdgeIds(const InputGraph& graph,
                                                  const Renumbering& renumbering, size_t type,
                                                  const std::vector<int64_t>& new_ids,
                                                  const std::string& folder,
                                                  const OnProgress& on_progress) {
  const EdgeType& edges = graph.edge_types[type];
  const int64_t listed = edges.listed->size();
  std::vector<int64_t> next = renumbering.edges.starts(type);
  RF_ASSIGN_OR_RETURN(ScatterWriter ends, StartIdFile(folder + kEdgeEnds, next, 2));
  RF_ASSIGN_OR_RETURN(ScatterWriter originals, StartIdFile(folder + kOriginalEdgeIds, next));
  RF_ASSIGN_OR_RETURN(ScatterWriter news,
                      StartIdFile(folder + kNewEdgeIds, std::vector<int64_t>{0, listed}));
  ScatterWriter::Place first{folder + kEdgeEnds, ends.OffsetOf(0)};
  // The lookups of a block miss the cache together, which those between the writes would not.
  std::vector<std::tuple<Edge, int64_t, bool>> block;
  const auto write_block = [&] {
    for (auto& [edge, place, is_reversed] : block)
      edge = {new_ids[edge.source], new_ids[edge.target]};
    for (const auto& [edge, place, is_reversed] : block) {
      const size_t part = renumbering.nodes.PartOf(edges.target_type, edge.target);
      ends.Append(part, edge);
      originals.Append(part, place);
      if (!is_reversed || edges.direction == EdgeType::Direction::kReversed)
        news.Append(0, next[part]);
      ++next[part];
    }
    block.clear();
  };
  RF_RETURN_IF_ERROR(edges.ForEach([&](const Edge& edge, int64_t place, bool is_reversed) {
    block.emplace_back(edge, place, is_reversed);
    if (block.size() < RecordFile<Edge>::kBlock) return;
    write_block();
    on_progress(1.0 * place / listed);
  }));
  write_block();
  for (ScatterWriter* writer : {&ends, &originals, &news}) RF_RETURN_IF_ERROR(writer->Finish());
  RF_RETURN_IF_ERROR(WriteClasses(edges.features, folder + "edge_"));
  return first;
}

}  // namespace rowfleet
