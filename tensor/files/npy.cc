#include "tensor/files/npy.h"

#include <algorithm>
#include <cstring>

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
  if (array.code == "u2" || array.code == "u4" || array.code == "u8") {
    array.tensor.SetUnsigned(array.code[1] - '0');
  } else if (dtype != kAllDTypes.end() && !array.code.empty()) {
    array.tensor.dtype = *dtype;
  } else {
    const bool is_text =
        array.code.starts_with('U') || array.code.starts_with('O') || array.code.starts_with('S');
    return InvalidArgument(Quote(file.path()), " has NumPy's type ", Quote(array.code),
                           is_text ? ", of text or objects; save it as CSV"
                                   : "; convert it to bool, an integer or a float");
  }
  RF_ASSIGN_OR_RETURN(const int64_t end, array.tensor.PlaceIn(file));
  if (end == file.size()) return array.tensor;
  return InvalidArgument(Quote(file.path()), " goes on after its array, which ends at byte ", end,
                         " of ", file.size());
}

}  // namespace

bool IsNpy(const InputFile& file) {
  return file.ReadPart(0, kNpyMagic.size(), "").value_or("") == kNpyMagic;
}

absl::StatusOr<StoredTensor> FindNpyTensor(const InputFile& file) {
  RF_ASSIGN_OR_RETURN(NpyArray array, ReadNpyHeader(file));
  return PlaceNpyArray(std::move(array), file);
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
