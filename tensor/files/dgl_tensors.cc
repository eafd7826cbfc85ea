#include "tensor/files/dgl_tensors.h"

#include <algorithm>

#include "tensor/files/dgl_cursor.h"

namespace rowfleet {
namespace {

constexpr uint64_t kDglFileMagic = 0xDD5A9FBE3FA2443F;
constexpr uint64_t kDglTensorMagic = 0xDD5E40F096B4A13F;

struct DglFileStart {
  uint64_t magic = kDglFileMagic;
  uint64_t unread_count = 0;
  uint64_t count = 0;
};

// An element type, as DLPack encodes it.
struct DglType {
  uint8_t code = 0;
  uint8_t bits = 0;
  uint16_t lanes = 1;
  friend bool operator==(const DglType&, const DglType&) = default;
};

// The part of a tensor's header that follows its name. The shape and the number of bytes come next.
struct DglTensorStart {
  uint64_t magic = kDglTensorMagic;
  uint64_t reserved = 0;
  int32_t device_type = 1;
  int32_t device_id = 0;
  int32_t rank = 0;
  DglType type = {};
};
static_assert(sizeof(DglTensorStart) == 32);

DglType DglTypeOf(DType dtype) {
  uint8_t code = IsFloating(dtype) ? 2 : 0;
  if (dtype == DType::kBool || dtype == DType::kUint8) code = 1;
  if (dtype == DType::kBFloat16) code = 4;
  return {code, static_cast<uint8_t>(8 * SizeOf(dtype))};
}

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace

absl::StatusOr<StoredTensor> DglCursor::TakeNamedTensor() {
  RF_ASSIGN_OR_RETURN(const auto length, Take<uint64_t>("the length of a name"));
  RF_ASSIGN_OR_RETURN(std::string name, Take(length, "a name"));
  return TakeTensor(std::move(name));
}

absl::StatusOr<StoredTensor> DglCursor::TakeTensor(std::string name) {
  constexpr int kHighestRank = 64;
  StoredTensor tensor{std::move(name)};
  const int64_t at = offset;
  const auto damaged = [&](const auto&... parts) {
    return InvalidArgument(Quote(file.path()), ": the tensor ", Quote(tensor.name), ", at byte ",
                           at, ", ", parts...);
  };
  const std::string header = Cat("the header of ", Quote(tensor.name));
  RF_ASSIGN_OR_RETURN(const auto start, Take<DglTensorStart>(header));
  if (start.magic != kDglTensorMagic) return damaged("has the wrong magic number");
  if (start.rank < 0 || start.rank > kHighestRank) return damaged("has ", start.rank, " axes");
  // Search from the end, so that uint8 is found before bool.
  const auto dtype = std::find_if(kAllDTypes.rbegin(), kAllDTypes.rend(),
                                  [&](DType known) { return DglTypeOf(known) == start.type; });
  if (dtype == kAllDTypes.rend()) {
    return damaged("has type code ", +start.type.code, " with ", +start.type.bits, " bits and ",
                   start.type.lanes, " lanes, which no table has");
  }
  tensor.dtype = *dtype;
  for (int axis = 0; axis < start.rank; ++axis) {
    RF_ASSIGN_OR_RETURN(tensor.shape.emplace_back(), Take<int64_t>(header));
  }
  RF_ASSIGN_OR_RETURN(const auto bytes, Take<int64_t>(header));
  tensor.offset = offset;
  RF_ASSIGN_OR_RETURN(offset, tensor.PlaceIn(file));
  if (offset - tensor.offset == bytes) return tensor;
  return damaged("is ", NameOf(tensor.dtype), " ", FormatShape(tensor.shape), " but has ", bytes,
                 " bytes");
}

absl::StatusOr<std::vector<StoredTensor>> FindDglTensors(const std::string& path) {
  RF_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  DglCursor cursor{file};
  RF_ASSIGN_OR_RETURN(const auto start, cursor.Take<DglFileStart>("the header"));
  if (start.magic != kDglFileMagic) {
    return InvalidArgument(Quote(path), " is not a file of DGL's tensors: ",
                           start.magic == kDglGraphFileMagic ? "it holds a graph"
                                                             : "byte 0 has the wrong magic number");
  }
  std::vector<StoredTensor> tensors;
  while (tensors.size() < start.count) {
    RF_ASSIGN_OR_RETURN(tensors.emplace_back(), cursor.TakeNamedTensor());
  }
  if (cursor.offset == file.size()) return tensors;
  return InvalidArgument(Quote(path), " goes on after its ", start.count,
                         " tensors, which end at byte ", cursor.offset, " of ", file.size());
}

std::string DglFileHeader(size_t tensors) {
  return BytesOf(DglFileStart{.unread_count = tensors, .count = tensors});
}

std::string DglTensorHeader(const std::string& name, DType dtype, const Shape& shape) {
  return BytesOf(uint64_t{name.size()}) + name + DglArrayHeader(dtype, shape);
}

std::string DglArrayHeader(DType dtype, const Shape& shape) {
  const DglTensorStart start{.rank = static_cast<int32_t>(shape.size()), .type = DglTypeOf(dtype)};
  std::string header = BytesOf(start);
  for (const int64_t axis : shape) header += BytesOf(axis);
  return header + BytesOf(*ByteSize(dtype, shape));
}

}  // namespace rowfleet
