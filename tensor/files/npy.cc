#include "tensor/files/npy.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace rowfleet {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Returns NumPy's type code, as in "f4", or "" for bfloat16.
std::string NpyCodeOf(DType dtype) {
  if (dtype == DType::kBFloat16) return "";
  return Cat(NameOf(dtype).substr(0, 1), SizeOf(dtype));
}

// What follows the key in the header's Python dict, which has had its spaces taken out.
std::string_view ValueAfter(std::string_view header, std::string_view key) {
  const size_t at = header.find(Cat("'", key, "':"));
  return at == std::string_view::npos ? "" : header.substr(at + key.size() + 3);
}

std::optional<Shape> ParseTuple(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == std::string_view::npos) return std::nullopt;
  const std::string inside(text.substr(1, text.find(')') - 1));
  Shape shape;
  // Python 2 wrote an L after each number.
  for (const auto axis : absl::StrSplit(inside, absl::ByAnyChar(",L"), absl::SkipEmpty())) {
    shape.push_back(ParseInteger({axis.data(), axis.size()}).value_or(-1));
    if (shape.back() < 0) return std::nullopt;
  }
  return shape;
}

struct NpyArray {
  StoredTensor tensor;  // Its dtype is not set yet.
  std::string code;
};

absl::StatusOr<NpyArray> ReadNpyHeader(const InputFile& file) {
  RF_ASSIGN_OR_RETURN(const std::string start, file.ReadPart(0, 12, "the header"));
  const int version = static_cast<uint8_t>(start[6]);
  if (!start.starts_with(kNpyMagic) || version < 1 || version > 3) {
    return InvalidArgument(Quote(file.path()), " is not a .npy file of version 1, 2 or 3");
  }
  const int length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  RF_ASSIGN_OR_RETURN(std::string header, file.ReadPart(8 + length_bytes, length, "the header"));
  std::erase_if(header, [](char c) { return c == ' ' || c == '\n'; });
  std::ranges::replace(header, '"', '\'');

  const std::string_view type = ValueAfter(header, "descr");
  const std::string_view order = ValueAfter(header, "fortran_order");
  const std::optional<Shape> shape = ParseTuple(ValueAfter(header, "shape"));
  if (type.starts_with('[')) {
    return InvalidArgument(Quote(file.path()), " holds records; save an array of plain numbers");
  }
  if (type.size() < 3 || type[0] != '\'' || !shape ||
      !(order.starts_with("True") || order.starts_with("False"))) {
    return InvalidArgument(Quote(file.path()), " has a damaged header: ", Quote(header));
  }
  return NpyArray{{.shape = *shape,
                   .offset = 8 + length_bytes + int64_t{length},
                   .column_major = order.starts_with("True"),
                   .big_endian = type[1] == '>'},
                  std::string(type.substr(2, type.find('\'', 2) - 2))};
}

absl::StatusOr<StoredTensor> PlaceNpyArray(NpyArray array, const InputFile& file) {
  const auto* dtype = std::ranges::find(kAllDTypes, array.code, NpyCodeOf);
  if (dtype == kAllDTypes.end() || array.code.empty()) {
    return InvalidArgument(Quote(file.path()), " has NumPy's type ", Quote(array.code),
                           "; convert it to bool, uint8, a signed integer or a float");
  }
  array.tensor.dtype = *dtype;
  RF_ASSIGN_OR_RETURN(const int64_t end, array.tensor.PlaceIn(file));
  if (end == file.size()) return array.tensor;
  return InvalidArgument(Quote(file.path()), " goes on after its array, which ends at byte ", end,
                         " of ", file.size());
}

template <typename T>
int64_t ToId(T value, bool is_unsigned) {
  if constexpr (std::is_floating_point_v<T>) {
    // A float at or above this limit may have been rounded to another id.
    constexpr auto kExact = static_cast<T>(int64_t{1} << std::numeric_limits<T>::digits);
    return value >= 0 && value < kExact && value == std::floor(value) ? int64_t(value) : -1;
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    return std::max<int64_t>(is_unsigned ? int64_t(std::make_unsigned_t<T>(value)) : value, -1);
  }
  return -1;
}

}  // namespace

bool IsNpy(const InputFile& file) {
  return file.ReadPart(0, kNpyMagic.size(), "").value_or("") == kNpyMagic;
}

absl::StatusOr<StoredTensor> FindNpyTensor(const InputFile& file) {
  RF_ASSIGN_OR_RETURN(NpyArray array, ReadNpyHeader(file));
  return PlaceNpyArray(std::move(array), file);
}

absl::StatusOr<NpyIds> NpyIds::Find(const InputFile& file) {
  RF_ASSIGN_OR_RETURN(NpyArray array, ReadNpyHeader(file));
  NpyIds ids;
  ids.is_unsigned_ = array.code.starts_with('u');
  if (ids.is_unsigned_) array.code[0] = 'i';
  if (!array.code.starts_with('i') && array.code != "f4" && array.code != "f8") {
    return InvalidArgument(Quote(file.path()), " has NumPy's type ", Quote(array.code),
                           ", and ids are integers");
  }
  RF_ASSIGN_OR_RETURN(ids.elements_, PlaceNpyArray(std::move(array), file));
  const int64_t count = (file.size() - ids.elements_.offset) / SizeOf(ids.elements_.dtype);
  ids.shape_ = std::exchange(ids.elements_.shape, {count});
  ids.column_major_ = std::exchange(ids.elements_.column_major, false);
  return ids;
}

absl::Status NpyIds::Read(int64_t first, std::span<int64_t> out) const {
  std::iota(out.begin(), out.end(), first);
  std::vector<std::byte> stored(out.size() * elements_.row_bytes());
  RF_RETURN_IF_ERROR(elements_.ReadRows(out, stored.data()));
  VisitDType(elements_.dtype, [&]<typename T>(std::type_identity<T>) {
    const auto* values = reinterpret_cast<const T*>(stored.data());
    for (size_t i = 0; i < out.size(); ++i) out[i] = ToId(values[i], is_unsigned_);
  });
  return absl::OkStatus();
}

std::string NpyHeader(DType dtype, const Shape& shape) {
  constexpr size_t kAlignment = 64;
  std::string header =
      Cat(kNpyMagic, std::string("\1\0..", 4), "{'descr': '", SizeOf(dtype) == 1 ? "|" : "<",
          NpyCodeOf(dtype), "', 'fortran_order': False, 'shape': (", absl::StrJoin(shape, ", "),
          shape.size() == 1 ? "," : "", "), }");
  header.resize((header.size() / kAlignment + 1) * kAlignment, ' ');
  header.back() = '\n';
  const auto length = static_cast<uint16_t>(header.size() - 10);
  std::memcpy(&header[8], &length, sizeof(length));
  return header;
}

}  // namespace rowfleet
