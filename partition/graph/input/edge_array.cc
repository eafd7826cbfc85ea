#include "partition/graph/input/edge_array.h"

#include <cmath>
#include <limits>
#include <numeric>

namespace rowfleet {
namespace {

// Gives -1 for what is no id.
template <typename T>
int64_t ToNodeId(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    // A float at or above this limit may have been rounded to another id.
    constexpr auto kExact = static_cast<T>(int64_t{1} << std::numeric_limits<T>::digits);
    return value >= 0 && value < kExact && value == std::floor(value) ? int64_t(value) : -1;
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return std::max<int64_t>(value, -1);
  }
  return -1;
}

absl::Status ReadNodeIds(const StoredTensor& flat, int64_t first, std::span<int64_t> ids) {
  std::iota(ids.begin(), ids.end(), first);
  std::vector<std::byte> stored(ids.size() * flat.row_bytes());
  RF_RETURN_IF_ERROR(flat.ReadRows(ids, stored.data()));
  VisitDType(flat.dtype, [&]<typename T>(std::type_identity<T>) {
    const auto* values = reinterpret_cast<const T*>(stored.data());
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = ToNodeId(values[i]);
  });
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadEdgeArray(const StoredTensor& array, RecordFile<Edge>& edges,
                           const OnProgress& on_progress) {
  const Shape& shape = array.shape;
  if (shape.size() != 2 || (shape[0] != 2 && shape[1] != 2))
    return InvalidArgument("its shape is ", FormatShape(shape), ", and not [E, 2] or [2, E]");
  const int64_t count = shape[1] == 2 ? shape[0] : shape[1];
  const bool in_pairs = (shape[1] == 2) != array.column_major;
  StoredTensor flat = array;
  flat.shape = {2 * count};
  flat.column_major = false;
  std::vector<int64_t> ids;
  for (int64_t first = 0; first < count; first += std::ssize(ids) / 2) {
    const size_t some = std::min<int64_t>(count - first, 1 << 15);
    ids.resize(2 * some);
    RF_RETURN_IF_ERROR(ReadNodeIds(flat, in_pairs ? 2 * first : first, std::span(ids).first(some)));
    RF_RETURN_IF_ERROR(ReadNodeIds(flat, in_pairs ? 2 * first + some : count + first,
                                   std::span(ids).subspan(some)));
    for (size_t i = 0; i < some; ++i) {
      const Edge edge = in_pairs ? Edge{ids[2 * i], ids[2 * i + 1]} : Edge{ids[i], ids[some + i]};
      if (edge.source < 0 || edge.target < 0) {
        return InvalidArgument("the ", edge.source < 0 ? "source" : "target", " of edge ",
                               first + i,
                               " is not a node id, which is an exact integer of 0 or more");
      }
      edges.Append(edge);
    }
    on_progress(1.0 * first / count);
  }
  return edges.Flush();
}

}  // namespace rowfleet
