#include "partition/graph/output/feature_files.h"

#include <algorithm>
#include <numeric>

#include "partition/graph/output/scatter_writer.h"
#include "tensor/files/dgl_tensors.h"

namespace rowfleet {
namespace {

// Reads a tensor from front to back, a block at a time.
class RowStream {
 public:
  RowStream(const StoredTensor& tensor, OnProgress on_progress)
      : tensor_(tensor), row_bytes_(tensor.row_bytes()), on_progress_(std::move(on_progress)) {}

  // `row` is the last one again, or the next.
  void CopyTo(ScatterWriter& writer, size_t part, int64_t row) {
    constexpr size_t kBlockBytes = 4 << 20;
    if (rows_.empty() || row > rows_.back()) {
      rows_.resize(std::min<int64_t>(std::clamp<size_t>(kBlockBytes / row_bytes_, 1, 1 << 18),
                                     tensor_.shape[0] - row));
      std::iota(rows_.begin(), rows_.end(), row);
      if (row_bytes_ > kBlockBytes)
        status_.Update(Annotate(CheckSpareMemory(3 * row_bytes_), "a row of ", tensor_.Describe()));
      if (status_.ok()) block_.resize(rows_.size() * row_bytes_);
      if (status_.ok()) status_ = tensor_.ReadRows(rows_, block_.data());
      on_progress_(1.0 * row / tensor_.shape[0]);
    }
    if (status_.ok()) writer.Append(part, &block_[(row - rows_[0]) * row_bytes_], row_bytes_);
  }

  const absl::Status& status() const { return status_; }

 private:
  const StoredTensor& tensor_;
  const size_t row_bytes_;
  const OnProgress on_progress_;
  std::vector<int64_t> rows_;
  std::vector<std::byte> block_;
  absl::Status status_;
};

// `for_each_row` calls its second argument with each of a type's rows in order, and with its part.
template <typename Type, typename ForEachRow>
absl::Status WriteFeatures(const std::vector<Type>& types, const IdRanges& ranges,
                           ForEachRow for_each_row, std::span<const std::string> paths,
                           const OnProgress& on_progress) {
  size_t count = 0;
  for (const Type& type : types) count += type.features.size();
  std::vector<ScatterWriter::Place> places;
  for (const std::string& path : paths) {
    RF_ASSIGN_OR_RETURN(places.emplace_back(), StartFile(path, DglFileHeader(count)));
  }
  ScatterWriter writer(std::move(places));
  size_t written = 0;
  for (size_t index = 0; index < types.size(); ++index) {
    for (const Feature& feature : types[index].features) {
      Shape shape = feature.tensor.shape;
      for (size_t part = 0; part < paths.size(); ++part) {
        shape[0] = ranges.Count(index, part);
        const std::string header =
            DglTensorHeader(Cat(types[index].name, "/", feature.name), feature.tensor.dtype, shape);
        writer.Append(part, header.data(), header.size());
      }
      RowStream rows(feature.tensor, [&](double done) { on_progress((written + done) / count); });
      RF_RETURN_IF_ERROR(for_each_row(
          types[index], [&](int64_t row, size_t part) { rows.CopyTo(writer, part, row); }));
      RF_RETURN_IF_ERROR(rows.status());
      ++written;
    }
  }
  return writer.Finish();
}

}  // namespace

absl::Status WriteNodeFeatures(const InputGraph& graph, const Renumbering& renumbering,
                               std::span<const std::string> paths, const OnProgress& on_progress) {
  const auto for_each_row = [&](const NodeType& type, auto visit) {
    for (int64_t row = 0; row < type.count(); ++row)
      visit(row, renumbering.owners[type.first + row]);
    return absl::OkStatus();
  };
  return WriteFeatures(graph.node_types, renumbering.nodes, for_each_row, paths, on_progress);
}

absl::Status WriteEdgeFeatures(const InputGraph& graph, const Renumbering& renumbering,
                               std::span<const std::string> paths, const OnProgress& on_progress) {
  const auto for_each_row = [&](const EdgeType& type, auto visit) {
    return type.ForEach([&](const Edge& edge, int64_t row, bool /*is_reversed*/) {
      visit(row, renumbering.owners[edge.target]);
    });
  };
  return WriteFeatures(graph.edge_types, renumbering.edges, for_each_row, paths, on_progress);
}

}  // namespace rowfleet
