#include "partition/graph/output/dgl_graph.h"

#include <numeric>

#include "tensor/files/dgl_tensors.h"

namespace rowfleet {
namespace {

// An edge and its ends, all in homogeneous ids.
struct NumberedEdge {
  int64_t id;
  Edge ends;
};

// Lays a file out: what is known now is kept to be written, and arrays get a place.
class DglLayout {
 public:
  explicit DglLayout(std::string path) : path_(std::move(path)) {}

  void Words(std::initializer_list<uint64_t> words) {
    Bytes({reinterpret_cast<const char*>(words.begin()), words.size() * sizeof(uint64_t)});
  }
  void Bytes(std::string_view bytes) {
    pieces_.back() += bytes;
    size_ += std::ssize(bytes);
  }
  void Name(std::string_view name) {
    Words({name.size()});
    Bytes(name);
  }

  // Returns the array's place in the ScatterWriter, where its elements must be appended.
  size_t Array(DType dtype, int64_t count) {
    Bytes(DglArrayHeader(dtype, {count}));
    const size_t place = places_.size() - 1;
    size_ += count * static_cast<int64_t>(SizeOf(dtype));
    places_.push_back({path_, size_});
    pieces_.emplace_back();
    return place;
  }

  // The graph of the types, which has one of node and one of edge, as compressed rows.
  void TypeGraph() {
    Words({0xDD3C5FFE20046ABF, 0xDD6CD31205DFF127, 1, 1});
    for (const std::initializer_list<uint64_t> array :
         {{0, 1}, {0}, std::initializer_list<uint64_t>{0}}) {
      Bytes(DglArrayHeader(DType::kInt64, {std::ssize(array)}));
      Words(array);
    }
    Bytes(std::string(1, '\0'));
  }

  absl::StatusOr<ScatterWriter> Start() {
    RF_RETURN_IF_ERROR(StartFile(path_, "").status());
    ScatterWriter writer(places_);
    for (size_t i = 0; i < pieces_.size(); ++i)
      writer.Append(i, pieces_[i].data(), pieces_[i].size());
    return writer;
  }

 private:
  std::string path_;
  std::vector<ScatterWriter::Place> places_ = {{path_, 0}};
  std::vector<std::string> pieces_ = {""};  // What comes first at each place.
  int64_t size_ = 0;
};

struct DglArrays {
  // The numbers in it are DGL's marks for a file, a graph, a relation and a list of coordinates.
  DglArrays(DglLayout& file, int64_t nodes, int64_t edges, bool has_types) {
    constexpr uint64_t kGraphOffset = 4096 + 2 * sizeof(uint64_t);
    constexpr uint64_t kFormatMark = uint64_t{1} << 32;
    const auto count = static_cast<uint64_t>(nodes);
    const auto field = [&](std::string_view name, DType dtype, int64_t rows) {
      file.Name(name);
      return file.Array(dtype, rows);
    };
    file.Words({0xDD2E4FF046B4A13F, 2, 2, 1});
    file.Bytes(std::string(4096 - 4 * sizeof(uint64_t), '\0'));
    file.Words({kGraphOffset, 0, 0xDD589FBE35224ABF});
    file.TypeGraph();
    file.Words({1, 0xDD2E60F0F6B4A127, kFormatMark | 1, kFormatMark | 7});
    file.TypeGraph();
    file.Words({0xDD61FFD305DFF127, count, count});
    sources = file.Array(DType::kInt64, edges);
    targets = file.Array(DType::kInt64, edges);
    file.Array(DType::kInt64, 0);
    file.Bytes(std::string(2, '\0'));
    file.Words({1, count, 1, has_types ? 4U : 3U});
    node_ids = field("_ID", DType::kInt64, nodes);
    inner_nodes = field("inner_node", DType::kUint8, nodes);
    node_parts = field("part_id", DType::kInt64, nodes);
    if (has_types) node_types = field("_TYPE", DType::kInt32, nodes);
    file.Words({1, has_types ? 3U : 2U});
    edge_ids = field("_ID", DType::kInt64, edges);
    inner_edges = field("inner_edge", DType::kUint8, edges);
    if (has_types) edge_types = field("_TYPE", DType::kInt32, edges);
    for (const char* type : {"_N", "_E"}) {
      file.Words({1});
      file.Name(type);
    }
    file.Words({16, 1, kGraphOffset, 16});
  }

  size_t sources, targets, node_ids, inner_nodes, node_parts, edge_ids, inner_edges;
  size_t node_types = 0;
  size_t edge_types = 0;
};

class DglGraphWriter {
 public:
  DglGraphWriter(const InputGraph& graph, const Renumbering& renumbering,
                 std::span<const ScatterWriter::Place> edges)
      : graph_(graph), ids_(renumbering), edges_(edges), local_ids_(graph.nodes, -1) {}

  // Sorts the edges between parts by the part of their source.
  absl::Status FindOutgoing(Scratch& scratch, const OnProgress& on_progress) {
    outgoing_starts_.assign(ids_.parts + 1, 0);
    RF_RETURN_IF_ERROR(
        ForEachCutEdge([&](size_t part, const NumberedEdge&) { ++outgoing_starts_[part + 1]; },
                       [&](double done) { on_progress(done / 2); }));
    std::partial_sum(outgoing_starts_.begin(), outgoing_starts_.end(), outgoing_starts_.begin());
    outgoing_path_ = scratch.NewPath();
    RF_RETURN_IF_ERROR(StartFile(outgoing_path_, "").status());
    std::vector<ScatterWriter::Place> places(ids_.parts);
    for (size_t part = 0; part < ids_.parts; ++part)
      places[part] = {outgoing_path_, outgoing_starts_[part] * int64_t{sizeof(NumberedEdge)}};
    ScatterWriter writer(std::move(places));
    RF_RETURN_IF_ERROR(
        ForEachCutEdge([&](size_t part, const NumberedEdge& edge) { writer.Append(part, edge); },
                       [&](double done) { on_progress(0.5 + done / 2); }));
    return writer.Finish();
  }

  absl::Status Write(size_t part, const std::string& path) {
    const int64_t first = ids_.nodes.HomogeneousStart(0, part);
    const int64_t own = ids_.nodes.CountIn(part);
    std::vector<int64_t> halo;
    const auto local_id = [&](int64_t node) {
      if (node >= first && node < first + own) return node - first;
      if (local_ids_[node] < 0) {
        local_ids_[node] = own + std::ssize(halo);
        halo.push_back(node);
      }
      return local_ids_[node];
    };
    int64_t edges = 0;
    RF_RETURN_IF_ERROR(ForEachEdgeOf(part, [&](const NumberedEdge& edge) {
      local_id(edge.ends.source);
      local_id(edge.ends.target);
      ++edges;
    }));

    const bool has_types = !graph_.has_default_types();
    DglLayout layout(path);
    const DglArrays arrays(layout, own + std::ssize(halo), edges, has_types);
    RF_ASSIGN_OR_RETURN(ScatterWriter out, layout.Start());
    const int64_t inner_edges = ids_.edges.CountIn(part);
    int64_t written = 0;
    RF_RETURN_IF_ERROR(ForEachEdgeOf(part, [&](const NumberedEdge& edge) {
      out.Append(arrays.sources, local_id(edge.ends.source));
      out.Append(arrays.targets, local_id(edge.ends.target));
      out.Append(arrays.edge_ids, edge.id);
      out.Append<uint8_t>(arrays.inner_edges, written++ < inner_edges ? 1 : 0);
      if (has_types) out.Append<int32_t>(arrays.edge_types, ids_.edges.Locate(edge.id).second);
    }));
    for (int64_t local = 0; local < own + std::ssize(halo); ++local) {
      const int64_t node = local < own ? first + local : halo[local - own];
      const auto [owner, type] = ids_.nodes.Locate(node);
      out.Append(arrays.node_ids, node);
      out.Append<uint8_t>(arrays.inner_nodes, local < own ? 1 : 0);
      out.Append<int64_t>(arrays.node_parts, owner);
      if (has_types) out.Append<int32_t>(arrays.node_types, type);
      local_ids_[node] = -1;
    }
    return out.Finish();
  }

 private:
  template <typename Record, typename Visitor>
  static absl::Status ForEachRecord(const ScatterWriter::Place& start, int64_t first, int64_t end,
                                    Visitor visit) {
    RF_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(start.path));
    for (std::vector<Record> block; first < end; first += std::ssize(block)) {
      block.resize(std::min<int64_t>(end - first, 1 << 13));
      RF_RETURN_IF_ERROR(file.ReadAt(start.offset + first * sizeof(Record),
                                     std::as_writable_bytes(std::span(block))));
      for (const Record& record : block) visit(record);
    }
    return absl::OkStatus();
  }

  template <typename Visitor>
  absl::Status ForEachIncoming(size_t part, Visitor visit) const {
    int64_t id = ids_.edges.HomogeneousStart(0, part);
    for (size_t index = 0; index < edges_.size(); ++index) {
      const EdgeType& type = graph_.edge_types[index];
      const std::vector<int64_t>& starts = ids_.edges.starts(index);
      RF_RETURN_IF_ERROR(
          ForEachRecord<Edge>(edges_[index], starts[part], starts[part + 1], [&](Edge edge) {
            visit(NumberedEdge{id++,
                               {ids_.nodes.ToHomogeneous(type.source_type, edge.source),
                                ids_.nodes.ToHomogeneous(type.target_type, edge.target)}});
          }));
    }
    return absl::OkStatus();
  }

  // Calls `visit` with the part of the edge's source, and the edge.
  template <typename Visitor>
  absl::Status ForEachCutEdge(Visitor visit, const OnProgress& on_progress) const {
    for (size_t part = 0; part < ids_.parts; ++part) {
      const int64_t first = ids_.nodes.HomogeneousStart(0, part);
      const int64_t end = first + ids_.nodes.CountIn(part);
      on_progress(1.0 * part / ids_.parts);
      RF_RETURN_IF_ERROR(ForEachIncoming(part, [&](const NumberedEdge& edge) {
        const int64_t source = edge.ends.source;
        if (source < first || source >= end) visit(ids_.nodes.Locate(source).first, edge);
      }));
    }
    return absl::OkStatus();
  }

  template <typename Visitor>
  absl::Status ForEachEdgeOf(size_t part, Visitor visit) const {
    RF_RETURN_IF_ERROR(ForEachIncoming(part, std::ref(visit)));
    return ForEachRecord<NumberedEdge>({outgoing_path_, 0}, outgoing_starts_[part],
                                       outgoing_starts_[part + 1], std::ref(visit));
  }

  const InputGraph& graph_;
  const Renumbering& ids_;
  const std::span<const ScatterWriter::Place> edges_;
  std::string outgoing_path_;
  std::vector<int64_t> outgoing_starts_;
  std::vector<int64_t> local_ids_;  // For the halo of the part that is being written, and else -1.
};

}  // namespace

absl::Status WriteDglGraphs(const InputGraph& graph, const Renumbering& renumbering,
                            std::span<const ScatterWriter::Place> edges,
                            std::span<const std::string> paths, PartitionJob& job) {
  DglGraphWriter writer(graph, renumbering, edges);
  const OnProgress on_progress = job.BeginStep("writing the parts' graphs");
  RF_RETURN_IF_ERROR(writer.FindOutgoing(job.scratch, [&](double done) { on_progress(done / 4); }));
  for (size_t part = 0; part < paths.size(); ++part) {
    on_progress(0.25 + 0.75 * part / paths.size());
    RF_RETURN_IF_ERROR(writer.Write(part, paths[part]));
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
