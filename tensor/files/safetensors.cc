#include "tensor/files/safetensors.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/document.h"

namespace rowfleet {
namespace {

// In the order of kAllDTypes.
constexpr std::array<std::string_view, kAllDTypes.size()> kSafetensorsTypes = {
    "BOOL", "U8", "I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64"};

absl::StatusOr<StoredTensor> PlaceSafetensor(const Field& entry, const InputFile& file,
                                             int64_t data_start, Uint64 uint64) {
  RF_ASSIGN_OR_RETURN(auto type, entry.Get<std::string>("dtype"));
  if (type == "U64" && uint64 == Uint64::kAsInt64) type = "I64";
  const auto* known = std::ranges::find(kSafetensorsTypes, type);
  StoredTensor tensor{entry.key()};
  if (type == "U16" || type == "U32" || type == "U64") {
    tensor.SetUnsigned(ParseInteger(type.substr(1)).value_or(0) / 8);
  } else if (known != kSafetensorsTypes.end()) {
    tensor.dtype = kAllDTypes[known - kSafetensorsTypes.begin()];
  } else {
    return entry.Error("no table has the dtype ", Quote(type));
  }
  RF_ASSIGN_OR_RETURN(tensor.shape, entry.Get<Shape>("shape"));
  RF_ASSIGN_OR_RETURN(const auto range, entry.Get<std::vector<int64_t>>("data_offsets"));
  if (range.size() != 2 || range[0] < 0 ||
      __builtin_add_overflow(data_start, range[0], &tensor.offset)) {
    return entry.Error("data_offsets is ", FormatShape(range), ", and not a start and an end");
  }
  RF_ASSIGN_OR_RETURN(const int64_t end, tensor.PlaceIn(file));
  if (end - data_start == range[1]) return tensor;
  return entry.Error("its shape takes ", end - tensor.offset, " bytes, and its data_offsets are ",
                     FormatShape(range));
}

}  // namespace

absl::StatusOr<std::vector<StoredTensor>> FindSafetensors(const InputFile& file,
                                                          const std::string& name, Uint64 uint64) {
  uint64_t length = 0;
  RF_RETURN_IF_ERROR(file.ReadAt(0, std::as_writable_bytes(std::span(&length, 1))));
  RF_ASSIGN_OR_RETURN(const std::string text, file.ReadPart(sizeof(length), length, "the header"));
  RF_ASSIGN_OR_RETURN(const Field header,
                      Field::ParseJson(text, Cat("the header of ", Quote(file.path()))));
  RF_ASSIGN_OR_RETURN(std::vector<Field> entries, header.Entries());
  std::erase_if(entries, [](const Field& entry) { return entry.key() == "__metadata__"; });
  if (entries.empty()) return InvalidArgument(Quote(file.path()), " has no tensors");
  if (!name.empty() && entries.size() > 1) {
    std::vector<std::string_view> names(entries.size());
    std::ranges::transform(entries, names.begin(), &Field::key);
    if (std::ranges::count(names, name) == 0) {
      return NotFound(Quote(file.path()), " has ", names.size(), " tensors, and none is ",
                      Quote(name), "; the nearest is ", Quote(NearestWord(name, names)));
    }
    std::erase_if(entries, [&](const Field& entry) { return entry.key() != name; });
  }
  std::vector<StoredTensor> tensors;
  for (const Field& entry : entries) {
    RF_ASSIGN_OR_RETURN(tensors.emplace_back(),
                        PlaceSafetensor(entry, file, sizeof(length) + length, uint64));
  }
  return tensors;
}

std::string SafetensorsHeader(std::span<const StoredTensor> tensors, size_t least_bytes) {
  std::string text = "{";
  uint64_t offset = 0;
  for (const StoredTensor& tensor : tensors) {
    const uint64_t end = offset + tensor.shape[0] * tensor.row_bytes();
    const auto type = std::ranges::find(kAllDTypes, tensor.dtype) - kAllDTypes.begin();
    // A name has no control characters, so only these two characters need escaping.
    const std::string name = absl::StrReplaceAll(tensor.name, {{"\\", "\\\\"}, {"\"", "\\\""}});
    text += Cat(text.size() > 1 ? "," : "", "\"", name, R"(":{"dtype":")", kSafetensorsTypes[type],
                R"(","shape":[)", absl::StrJoin(tensor.shape, ","), R"(],"data_offsets":[)", offset,
                ",", end, "]}");
    offset = end;
  }
  text += '}';
  const uint64_t length = (std::max(text.size() + 8, least_bytes) - 1) / 8 * 8;
  text.resize(length, ' ');
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text;
}

}  // namespace rowfleet
