#include "tensor/files/keyed_tensors.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "base/status.h"
#include "tensor/files/npy.h"
#include "tensor/files/safetensors.h"

namespace rowfleet {
namespace {

constexpr const char* kFileKeysName = "keys";
constexpr size_t kMostKeysInFilePiece = 1 << 16;

absl::StatusOr<StoredTensor> FindNamedSafetensor(const InputFile& file, const std::string& name,
                                                 Uint64 uint64) {
  RF_ASSIGN_OR_RETURN(const std::vector<StoredTensor> found, FindSafetensors(file, name, uint64));
  if (found.front().name == name) return found.front();
  return NotFound(Quote(file.path()), " has no tensor ", Quote(name), ", only one called ",
                  Quote(found.front().name));
}

}  // namespace

absl::StatusOr<KeyedTensors> KeyedTensors::Find(const std::string& path,
                                                const std::string& rows_name) {
  const std::string rule = Cat("a keyed table needs a safetensors file with the tensors ",
                               Quote(kFileKeysName), " and ", Quote(rows_name));
  RF_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  // The length of a safetensors header is followed by its JSON.
  if (file.ReadPart(sizeof(uint64_t), 1, "its start").value_or("") != "{" || IsNpy(file))
    return InvalidArgument(rule, ", and ", Quote(path), " is no safetensors file");
  RF_ASSIGN_OR_RETURN(StoredTensor keys,
                      Annotate(FindNamedSafetensor(file, kFileKeysName, Uint64::kAsInt64), rule));
  RF_ASSIGN_OR_RETURN(StoredTensor rows,
                      Annotate(FindNamedSafetensor(file, rows_name, Uint64::kChecked), rule));
  if (keys.dtype != DType::kInt64 || keys.shape.size() != 1) {
    return InvalidArgument(keys.Describe(), " is ", NameOf(keys.dtype), " ",
                           FormatShape(keys.shape), ", and must be int64 or uint64, with one axis");
  }
  if (rows.shape.empty() || rows.shape[0] != keys.shape[0]) {
    return InvalidArgument(rows.Describe(), " has the shape ", FormatShape(rows.shape),
                           ", and must have a row for each of the ", keys.shape[0], " keys");
  }
  return KeyedTensors{std::move(keys), std::move(rows)};
}

absl::Status KeyedTensors::ReadKeys(const KeysVisitor& visit) const {
  constexpr size_t kPieceBytes = 16 << 20;  // With the keys' rows.
  const int64_t most =
      std::clamp<size_t>(kPieceBytes / (rows.row_bytes() + 1), 1, kMostKeysInFilePiece);
  std::vector<int64_t> places;
  std::vector<int64_t> piece;
  for (int64_t first = 0; first < keys.shape[0]; first += most) {
    places.resize(std::min(most, keys.shape[0] - first));
    std::iota(places.begin(), places.end(), first);
    piece.resize(places.size());
    RF_RETURN_IF_ERROR(keys.ReadRows(places, reinterpret_cast<std::byte*>(piece.data())));
    RF_RETURN_IF_ERROR(visit(piece));
  }
  return absl::OkStatus();
}

absl::Status KeyedTensors::ReadRows(const std::function<bool(int64_t key)>& wanted,
                                    const RowsVisitor& visit) const {
  int64_t place = 0;
  Shape shape = rows.shape;
  std::vector<std::byte> block;
  return ReadKeys([&](std::span<const int64_t> piece) {
    std::vector<int64_t> kept;
    std::vector<int64_t> places;
    for (const int64_t key : piece) {
      if (wanted(key)) {
        kept.push_back(key);
        places.push_back(place);
      }
      ++place;
    }
    shape[0] = std::ssize(kept);
    block.resize(kept.size() * rows.row_bytes());
    RF_RETURN_IF_ERROR(rows.ReadRows(places, block.data()));
    return visit(kept, {block.data(), rows.dtype, shape});
  });
}

absl::StatusOr<StoredTensor> FindDenseRows(const std::string& path, const std::string& name,
                                           const std::string& default_name) {
  const absl::StatusOr<std::vector<StoredTensor>> found =
      FindTensors(path, name.empty() ? default_name : name);
  if (absl::IsNotFound(found.status()) && KeyedTensors::Find(path, "rows").ok()) {
    return NotFound(Quote(path), R"( has "keys" and "rows", and the table is not keyed; in a )",
                    R"(fleet.yaml, a keyed table has a "row_shape")");
  }
  RF_RETURN_IF_ERROR(found.status());
  const StoredTensor& stored = found->front();
  if (name.empty() || stored.name == name) return stored;
  return NotFound(Quote(path), " has no tensor ", Quote(name), ", only one ",
                  stored.name.empty() ? "with no name" : "called " + Quote(stored.name));
}

absl::StatusOr<KeyedTensorsWriter> KeyedTensorsWriter::Create(const std::string& path,
                                                              StoredTensor rows) {
  // The header has five numbers that grow with the keys, each to at most 20 digits.
  constexpr size_t kRoomForCounts = 104;
  const std::string temporary = path + ".later";
  RF_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path));
  RF_ASSIGN_OR_RETURN(OutputFile later_out, OutputFile::Create(temporary));
  absl::StatusOr<InputFile> later_in = InputFile::Open(temporary);
  unlink(temporary.c_str());
  RF_RETURN_IF_ERROR(later_in.status());
  rows.path = path;
  KeyedTensorsWriter writer(std::move(rows), std::move(file), std::move(later_out),
                            *std::move(later_in));
  writer.header_bytes_ = writer.Header().size() + kRoomForCounts;
  RF_RETURN_IF_ERROR(writer.file_.Append(writer.Header()));
  return writer;
}

std::string KeyedTensorsWriter::Header() const {
  std::array tensors = {StoredTensor{kFileKeysName, DType::kInt64, {count()}}, rows_};
  if (rows_first()) std::swap(tensors[0], tensors[1]);
  return SafetensorsHeader(tensors, header_bytes_);
}

absl::Status KeyedTensorsWriter::Append(std::span<const int64_t> keys, const std::byte* rows) {
  const std::span values(rows, keys.size() * rows_.row_bytes());
  rows_.shape[0] += std::ssize(keys);
  RF_RETURN_IF_ERROR(file_.Append(rows_first() ? values : std::as_bytes(keys)));
  return later_out_.Append(rows_first() ? std::as_bytes(keys) : values);
}

absl::Status KeyedTensorsWriter::Finish() {
  std::string block;
  do {
    block.clear();
    RF_RETURN_IF_ERROR(later_in_.ReadOn(kMostKeysInFilePiece * sizeof(int64_t), block).status());
    RF_RETURN_IF_ERROR(file_.Append(block));
  } while (!block.empty());
  RF_ASSIGN_OR_RETURN(OutputFile start, OutputFile::Open(rows_.path));
  RF_RETURN_IF_ERROR(start.Append(Header()));
  return file_.Sync();
}

}  // namespace rowfleet
