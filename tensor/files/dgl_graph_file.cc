#include "tensor/files/dgl_graph_file.h"

#include <algorithm>

#include "base/system_memory.h"
#include "tensor/files/dgl_cursor.h"

namespace rowfleet {
namespace {

absl::StatusOr<std::vector<int64_t>> ReadWholeArray(const StoredTensor& array,
                                                    const DglGraphFile::Visitor& visit) {
  constexpr int64_t kPiece = 1 << 18;
  RF_RETURN_IF_ERROR(CheckSpareMemory(array.shape[0] * sizeof(int64_t)));
  std::vector<int64_t> values;
  values.reserve(array.shape[0]);
  for (int64_t first = 0; first < array.shape[0]; first += kPiece) {
    RF_ASSIGN_OR_RETURN(const std::vector<int64_t> piece,
                        array.ReadIntegers(first, std::min(kPiece, array.shape[0] - first)));
    values.insert(values.end(), piece.begin(), piece.end());
    RF_RETURN_IF_ERROR(visit({}));
  }
  return values;
}

// Replaces each of `indices` by that element of `values`.
absl::Status LookUpAll(const std::vector<int64_t>& values, std::vector<int64_t>& indices) {
  for (int64_t& index : indices) {
    if (index < 0 || index >= std::ssize(values))
      return InvalidArgument("it has the index ", index, " into an array of ", values.size());
    index = values[index];
  }
  return absl::OkStatus();
}

}  // namespace

// Everything is little-endian and unpadded, and each record begins with a magic number.
class DglGraphFile::Parser {
 public:
  explicit Parser(const InputFile& file) : cursor_{file} {}

  absl::StatusOr<DglGraphFile> Parse() {
    constexpr int64_t kHeaderBytes = 4096;
    constexpr uint64_t kGraphMagic = 0xDD589FBE35224ABF;
    constexpr uint64_t kRelationMagic = 0xDD2E60F0F6B4A127;
    RF_RETURN_IF_ERROR(Expect(kDglGraphFileMagic, "the mark of a file of graphs"));
    RF_RETURN_IF_ERROR(Expect(2, "version 2 of the format"));
    cursor_.offset = kHeaderBytes;
    RF_ASSIGN_OR_RETURN(const auto place, cursor_.Take<int64_t>("the place of the graph"));
    cursor_.offset = std::max<int64_t>(place, 0);
    RF_RETURN_IF_ERROR(Expect(kGraphMagic, "the mark of a graph"));
    RF_RETURN_IF_ERROR(SkipTypes());
    RF_RETURN_IF_ERROR(Expect(1, "the one relation of a partition"));
    RF_RETURN_IF_ERROR(Expect(kRelationMagic, "the mark of a relation"));
    RF_ASSIGN_OR_RETURN(const auto formats, cursor_.Take<uint64_t>("the saved formats"));
    RF_RETURN_IF_ERROR(cursor_.Take<uint64_t>("the allowed formats").status());
    std::vector<Matrix> saved;
    for (const Format format : {kCoordinates, kRows, kColumns}) {
      if ((formats & format) == 0) continue;
      RF_RETURN_IF_ERROR(SkipTypes());
      RF_ASSIGN_OR_RETURN(saved.emplace_back(), TakeMatrix(format));
    }
    if (saved.empty()) return Damaged("it has no edges in a format that is known");
    RF_RETURN_IF_ERROR(Expect(1, "the one node type of a partition"));
    RF_RETURN_IF_ERROR(cursor_.Take<int64_t>("the number of nodes").status());

    DglGraphFile graph;
    graph.matrix_ = saved[0];
    RF_ASSIGN_OR_RETURN(graph.node_ids_, TakeIds("nodes"));
    RF_ASSIGN_OR_RETURN(graph.edge_ids_, TakeIds("edges"));
    const Matrix& matrix = graph.matrix_;
    const Shape& edges = graph.edge_ids_.shape;
    const int64_t rows = matrix.format == kCoordinates ? edges[0] : graph.node_ids_.shape[0] + 1;
    if (matrix.columns.shape != edges || matrix.rows.shape != Shape{rows} ||
        (matrix.edges.shape != edges && matrix.edges.shape != Shape{0})) {
      return Damaged("its arrays do not agree on the number of nodes and edges");
    }
    return graph;
  }

 private:
  absl::Status Damaged(const std::string& why) const {
    return InvalidArgument(Quote(cursor_.file.path()), " is not the graph of a partition: ", why);
  }

  absl::Status Expect(uint64_t wanted, const char* what) {
    const int64_t at = cursor_.offset;
    RF_ASSIGN_OR_RETURN(const auto found, cursor_.Take<uint64_t>(what));
    return found == wanted ? absl::OkStatus() : Damaged(Cat("byte ", at, " lacks ", what));
  }

  absl::StatusOr<Matrix> TakeMatrix(Format format) {
    constexpr uint64_t kCoordinatesMagic = 0xDD61FFD305DFF127;
    constexpr uint64_t kCompressedMagic = 0xDD6CD31205DFF127;
    const bool is_compressed = format != kCoordinates;
    RF_RETURN_IF_ERROR(
        Expect(is_compressed ? kCompressedMagic : kCoordinatesMagic, "the mark of a matrix"));
    RF_RETURN_IF_ERROR(cursor_.Take(2 * sizeof(int64_t), "the size of a matrix").status());
    Matrix matrix{format};
    RF_ASSIGN_OR_RETURN(matrix.rows, cursor_.TakeTensor("rows"));
    RF_ASSIGN_OR_RETURN(matrix.columns, cursor_.TakeTensor("columns"));
    RF_ASSIGN_OR_RETURN(matrix.edges, cursor_.TakeTensor("edges"));
    RF_RETURN_IF_ERROR(cursor_.Take(is_compressed ? 1 : 2, "the flags of a matrix").status());
    return matrix;
  }

  // Skips the small graph whose nodes and edges are the types.
  absl::Status SkipTypes() {
    constexpr uint64_t kTypesMagic = 0xDD3C5FFE20046ABF;
    RF_RETURN_IF_ERROR(Expect(kTypesMagic, "the mark of a graph of types"));
    return TakeMatrix(kRows).status();
  }

  // Takes the fields of the nodes or of the edges, and returns "_ID".
  absl::StatusOr<StoredTensor> TakeIds(const char* side) {
    RF_RETURN_IF_ERROR(Expect(1, "the fields of one type"));
    RF_ASSIGN_OR_RETURN(const auto fields, cursor_.Take<uint64_t>("the number of fields"));
    absl::StatusOr<StoredTensor> ids = Damaged(Cat("its ", side, " have no \"_ID\""));
    for (uint64_t i = 0; i < fields; ++i) {
      RF_ASSIGN_OR_RETURN(const StoredTensor field, cursor_.TakeNamedTensor());
      if (field.name == "_ID" && field.shape.size() == 1) ids = field;
    }
    return ids;
  }

  DglCursor cursor_;
};

absl::StatusOr<DglGraphFile> DglGraphFile::Open(const std::string& path) {
  RF_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  return Parser(file).Parse();
}

absl::Status DglGraphFile::ForEachBlock(const Visitor& visit) const {
  constexpr int64_t kBlockEdges = 1 << 16;
  const int64_t edges = edge_ids_.shape[0];
  const bool is_permuted = matrix_.edges.shape[0] > 0;
  RF_ASSIGN_OR_RETURN(const std::vector<int64_t> node_ids, ReadWholeArray(node_ids_, visit));
  std::vector<int64_t> edge_ids;
  std::vector<int64_t> row_starts;
  if (is_permuted) {
    RF_ASSIGN_OR_RETURN(edge_ids, ReadWholeArray(edge_ids_, visit));
  }
  if (matrix_.format != kCoordinates) {
    RF_ASSIGN_OR_RETURN(row_starts, ReadWholeArray(matrix_.rows, visit));
    if (row_starts[0] != 0 || row_starts.back() != edges || !std::ranges::is_sorted(row_starts))
      return InvalidArgument("its rows do not begin at rising places from 0 to ", edges);
  }
  int64_t row = 0;
  for (int64_t first = 0; first < edges; first += kBlockEdges) {
    const int64_t count = std::min(kBlockEdges, edges - first);
    Block block;
    RF_ASSIGN_OR_RETURN(block.ids,
                        (is_permuted ? matrix_.edges : edge_ids_).ReadIntegers(first, count));
    if (is_permuted) RF_RETURN_IF_ERROR(LookUpAll(edge_ids, block.ids));
    RF_ASSIGN_OR_RETURN(block.targets, matrix_.columns.ReadIntegers(first, count));
    if (matrix_.format == kCoordinates) {
      RF_ASSIGN_OR_RETURN(block.sources, matrix_.rows.ReadIntegers(first, count));
    }
    while (std::ssize(block.sources) < count) {
      const int64_t entry = first + std::ssize(block.sources);
      while (row + 1 < std::ssize(row_starts) && row_starts[row + 1] <= entry) ++row;
      block.sources.push_back(row);
    }
    if (matrix_.format == kColumns) block.sources.swap(block.targets);
    RF_RETURN_IF_ERROR(LookUpAll(node_ids, block.sources));
    RF_RETURN_IF_ERROR(LookUpAll(node_ids, block.targets));
    RF_RETURN_IF_ERROR(visit(block));
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
