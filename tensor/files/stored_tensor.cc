#include "tensor/files/stored_tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "base/status.h"
#include "tensor/files/npy.h"
#include "tensor/files/safetensors.h"

namespace rowfleet {
namespace {

static_assert(std::endian::native == std::endian::little, "the file formats are little-endian");

// Items of one size, side by side in a file: the rows of a tensor, or one column of them.
struct ItemRun {
  // Copies the items `ids` to `out`, placing them `stride` bytes apart.
  absl::Status Gather(std::span<const int64_t> ids, std::byte* out, size_t stride) {
    constexpr size_t kBlockBytes = 1 << 20;
    constexpr size_t kCheapGapBytes = 8192;  // Reading such a gap costs less than another call.
    while (!ids.empty()) {
      size_t count = 1;
      bool dense = stride == item_bytes;
      for (; count < ids.size(); ++count) {
        const int64_t step = ids[count] - ids[count - 1];
        if (step > 1 && (step - 1) * item_bytes > kCheapGapBytes) break;
        if ((ids[count] - ids[0]) * item_bytes > kBlockBytes) break;
        dense &= step == 1;
      }
      const size_t bytes = (ids[count - 1] - ids[0] + 1) * item_bytes;
      if (!dense) block.resize(bytes);
      RF_RETURN_IF_ERROR(
          file.ReadAt(offset + ids[0] * item_bytes, {dense ? out : block.data(), bytes}));
      for (size_t i = 0; !dense && i < count; ++i) {
        std::memcpy(out + i * stride, &block[(ids[i] - ids[0]) * item_bytes], item_bytes);
      }
      out += count * stride;
      ids = ids.subspan(count);
    }
    return absl::OkStatus();
  }

  const InputFile& file;
  int64_t offset;
  size_t item_bytes;
  std::vector<std::byte> block = {};
};

// Returns the column of a column-major file that holds this element of each row.
size_t ColumnOf(size_t element, const Shape& shape) {
  size_t column = 0;
  for (size_t axis = shape.size(); axis-- > 1; element /= shape[axis]) {
    column = column * shape[axis] + element % shape[axis];
  }
  return column;
}

}  // namespace

absl::StatusOr<int64_t> StoredTensor::PlaceIn(const InputFile& file) {
  path = file.path();
  stamp = file.stamp();
  RF_ASSIGN_OR_RETURN(int64_t bytes, Annotate(ByteSize(dtype, shape), Describe()));
  if (unsigned_bytes != 0) bytes /= static_cast<int64_t>(SizeOf(dtype) / unsigned_bytes);
  RF_RETURN_IF_ERROR(
      file.CheckHas(offset, bytes,
                    Cat(name.empty() ? "its" : Quote(name) + ", a", " ", NameOf(dtype), " ",
                        FormatShape(shape), name.empty() ? "" : ",")));
  return offset + bytes;
}

absl::Status StoredTensor::ReadRows(std::span<const int64_t> ids, std::byte* out) const {
  RF_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  if (file.stamp() != stamp) return Aborted(Quote(path), " has changed since it was opened");
  const size_t size = unsigned_bytes != 0 ? unsigned_bytes : SizeOf(dtype);
  const size_t stride = RowElements(shape) * size;
  ItemRun run{file, offset, column_major ? size : stride};
  for (size_t element = 0; element < (column_major ? RowElements(shape) : 1); ++element) {
    if (column_major) run.offset = offset + ColumnOf(element, shape) * shape[0] * size;
    RF_RETURN_IF_ERROR(run.Gather(ids, out + element * size, stride));
  }
  std::byte* const end = out + ids.size() * stride;
  for (std::byte* at = out; big_endian && at != end; at += size) std::reverse(at, at + size);
  // From the back, as the elements grow in place.
  for (size_t element = unsigned_bytes == 0 ? 0 : (end - out) / size; element-- > 0;) {
    int64_t value = 0;
    std::memcpy(&value, out + element * size, size);
    if (value < 0)
      return InvalidArgument(Describe(), " has a number of 2^63 or more, beyond int64");
    std::memcpy(out + element * SizeOf(dtype), &value, SizeOf(dtype));
  }
  if (dtype == DType::kBool) {
    std::transform(out, end, out, [](std::byte b) { return std::min(b, std::byte{1}); });
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> StoredTensor::ReadIntegers(int64_t first,
                                                                int64_t count) const {
  if (dtype != DType::kInt64 && dtype != DType::kInt32)
    return InvalidArgument(Describe(), " is ", NameOf(dtype), ", and not int64 or int32");
  constexpr int64_t kBlockRows = 1 << 16;
  const size_t width = RowElements(shape);
  std::vector<int64_t> values(count * width);
  std::vector<int32_t> narrow;
  std::vector<int64_t> ids;
  for (int64_t done = 0; done < count; done += kBlockRows) {
    ids.resize(std::min(kBlockRows, count - done));
    std::iota(ids.begin(), ids.end(), first + done);
    int64_t* const out = values.data() + done * width;
    if (dtype == DType::kInt32) narrow.resize(ids.size() * width);
    RF_RETURN_IF_ERROR(ReadRows(ids, narrow.empty() ? reinterpret_cast<std::byte*>(out)
                                                    : reinterpret_cast<std::byte*>(narrow.data())));
    std::ranges::copy(narrow, out);
  }
  return values;
}

std::string StoredTensor::Describe() const {
  return name.empty() ? Quote(path) : Cat(Quote(name), " in ", Quote(path));
}

absl::StatusOr<std::vector<StoredTensor>> FindTensors(const std::string& path,
                                                      const std::string& name) {
  RF_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  RF_ASSIGN_OR_RETURN(const std::string start,
                      file.ReadPart(0, std::min<int64_t>(file.size(), 9), "its start"));
  if (IsNpy(file)) {
    RF_ASSIGN_OR_RETURN(StoredTensor tensor, FindNpyTensor(file));
    return std::vector{std::move(tensor)};
  }
  if (start.size() == 9 && start[8] == '{') return FindSafetensors(file, name);
  return InvalidArgument(Quote(path), " is not a .npy or safetensors file: it starts with ",
                         Quote(start),
                         start.starts_with("PK") ? ", as a .npz or .pt file does; save each array "
                                                   "with numpy.save"
                                                 : "");
}

}  // namespace rowfleet
