#include "partition/graph/feature_files.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/status.h"
#include "base/system_memory.h"
#include "tensor/files/dgl_tensors.h"

namespace rowfleet {
namespace {

struct PartFile {
  OutputFile file;
  std::span<const int64_t> rows;  // The input rows that belong to this part.
};

// Appends each row to its part's file, reading the feature once from front to back.
absl::Status DealRows(const StoredTensor& tensor, const std::string& key,
                      std::vector<PartFile>& parts, const OnProgress& on_progress) {
  constexpr size_t kDealtBytes = 8 << 20;
  const size_t row_bytes = tensor.row_bytes();
  if (row_bytes > kDealtBytes) {
    RF_RETURN_IF_ERROR(Annotate(CheckSpareMemory(3 * row_bytes), "a row of ", tensor.Describe()));
  }
  std::vector<std::span<const int64_t>> left;
  for (PartFile& part : parts) {
    Shape shape = tensor.shape;
    shape[0] = std::ssize(part.rows);
    RF_RETURN_IF_ERROR(part.file.Append(DglTensorHeader(key, tensor.dtype, shape)));
    left.push_back(part.rows);
  }
  const int64_t step = std::clamp<size_t>(kDealtBytes / row_bytes, 1, 1 << 18);
  std::vector<int64_t> ids;
  std::vector<std::byte> block;
  std::vector<std::byte> dealt;
  for (int64_t first = 0; first < tensor.shape[0]; first += step) {
    ids.resize(std::min(step, tensor.shape[0] - first));
    std::iota(ids.begin(), ids.end(), first);
    block.resize(ids.size() * row_bytes);
    RF_RETURN_IF_ERROR(tensor.ReadRows(ids, block.data()));
    for (size_t part = 0; part < parts.size(); ++part) {
      std::span<const int64_t>& rows = left[part];
      for (dealt.clear(); !rows.empty() && rows[0] <= ids.back(); rows = rows.subspan(1)) {
        const std::byte* row = &block[(rows[0] - first) * row_bytes];
        dealt.insert(dealt.end(), row, row + row_bytes);
      }
      RF_RETURN_IF_ERROR(parts[part].file.Append(dealt));
    }
    on_progress(1.0 * ids.back() / tensor.shape[0]);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteFeatureFiles(std::span<const Feature> features, const std::string& type,
                               const Numbering& numbering, std::span<const std::string> paths,
                               const OnProgress& on_progress) {
  constexpr size_t kMostOpenFiles = 256;
  const size_t passes = ((paths.size() - 1) / kMostOpenFiles + 1) * features.size();
  size_t passes_done = 0;
  for (size_t first = 0; first < paths.size(); first += kMostOpenFiles) {
    std::vector<PartFile> parts;
    for (size_t part = first; part < std::min(paths.size(), first + kMostOpenFiles); ++part) {
      RF_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(paths[part]));
      RF_RETURN_IF_ERROR(file.Append(DglFileHeader(features.size())));
      parts.push_back({std::move(file), numbering.OldIn(part)});
    }
    for (const Feature& feature : features) {
      RF_RETURN_IF_ERROR(
          DealRows(feature.tensor, Cat(type, "/", feature.name), parts,
                   [&](double done) { on_progress((passes_done + done) / passes); }));
      ++passes_done;
    }
    for (PartFile& part : parts) RF_RETURN_IF_ERROR(part.file.Sync());
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
