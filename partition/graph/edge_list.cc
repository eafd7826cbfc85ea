#include "partition/graph/edge_list.h"

#include <algorithm>

#include "base/status.h"
#include "base/system_memory.h"
#include "base/text_file.h"
#include "partition/graph/edge_lines.h"
#include "tensor/files/npy.h"

namespace rowfleet {
namespace {

absl::Status MakeRoom(std::vector<Edge>& edges, int64_t known, int64_t room,
                      const EdgeListHooks& hooks) {
  if (hooks.check_size) RF_RETURN_IF_ERROR(hooks.check_size(known));
  RF_RETURN_IF_ERROR(CheckSpareMemory(std::min(room, int64_t{1} << 58) * sizeof(Edge)));
  edges.reserve(room);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Edge>> ReadTextEdges(InputFile& file, const EdgeListHooks& hooks) {
  if (file.ReadPart(0, 2, "").value_or("") == "\x1f\x8b") {
    return InvalidArgument("it is compressed; unpack it, or pass it as <(zcat FILE)");
  }
  std::vector<Edge> edges;
  EdgeLines lines;
  const auto read_line = [&](std::string_view line) {
    RF_ASSIGN_OR_RETURN(const std::optional<Edge> edge, lines.Read(line));
    if (edges.size() == edges.capacity()) {
      RF_RETURN_IF_ERROR(MakeRoom(edges, std::ssize(edges), 2 * std::ssize(edges) + 65536, hooks));
    }
    if (edge) edges.push_back(*edge);
    return absl::OkStatus();
  };
  RF_RETURN_IF_ERROR(ForEachLine(file, read_line, hooks.on_progress));
  RF_RETURN_IF_ERROR(lines.Finish());
  return edges;
}

absl::StatusOr<std::vector<Edge>> ReadNpyEdges(const NpyIds& ids, const EdgeListHooks& hooks) {
  const Shape& shape = ids.shape();
  if (shape.size() != 2 || (shape[0] != 2 && shape[1] != 2)) {
    return InvalidArgument("its shape is ", FormatShape(shape), ", and not [E, 2] or [2, E]");
  }
  const int64_t count = shape[1] == 2 ? shape[0] : shape[1];
  const bool in_pairs = (shape[1] == 2) != ids.column_major();
  std::vector<Edge> edges;
  RF_RETURN_IF_ERROR(MakeRoom(edges, count, count, hooks));
  edges.resize(count);
  std::vector<int64_t> block;
  for (int64_t at = 0; at < 2 * count;) {
    block.resize(std::min<int64_t>(2 * count - at, 1 << 16));
    RF_RETURN_IF_ERROR(ids.Read(at, block));
    for (const int64_t id : block) {
      const bool is_target = in_pairs ? at % 2 == 1 : at >= count;
      const int64_t edge = in_pairs ? at / 2 : at - (is_target ? count : 0);
      if (id < 0) {
        return InvalidArgument("the ", is_target ? "target" : "source", " of edge ", edge,
                               " is not a node id, which is an exact integer of 0 or more");
      }
      (is_target ? edges[edge].target : edges[edge].source) = id;
      ++at;
    }
    if (hooks.on_progress) hooks.on_progress(0.5 * at / count);
  }
  return edges;
}

}  // namespace

absl::StatusOr<std::vector<Edge>> ReadEdgeList(const std::string& path,
                                               const EdgeListHooks& hooks) {
  RF_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  const std::string context = Cat("edge list ", Quote(path));
  if (!IsNpy(file)) return Annotate(ReadTextEdges(file, hooks), context);
  RF_ASSIGN_OR_RETURN(const NpyIds ids, NpyIds::Find(file));
  return Annotate(ReadNpyEdges(ids, hooks), context);
}

}  // namespace rowfleet
