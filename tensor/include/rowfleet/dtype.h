// The element types of tables.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "absl/status/statusor.h"
#include "rowfleet/half.h"

namespace rowfleet {

// The values are those of the wire protocol, and must not change.
enum class DType : int32_t {
  kBool = 1,
  kUint8 = 2,
  kInt8 = 3,
  kInt16 = 4,
  kInt32 = 5,
  kInt64 = 6,
  kFloat16 = 7,
  kBFloat16 = 8,
  kFloat32 = 9,
  kFloat64 = 10,
};

inline constexpr std::array kAllDTypes = {
    DType::kBool,  DType::kUint8,   DType::kInt8,     DType::kInt16,   DType::kInt32,
    DType::kInt64, DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64};

constexpr bool IsValid(DType dtype) { return dtype >= DType::kBool && dtype <= DType::kFloat64; }
constexpr bool IsFloating(DType dtype) { return dtype >= DType::kFloat16; }

// Calls `visit` with the std::type_identity of a valid dtype's C++ type.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, Visitor&& visit) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return visit(std::type_identity<bool>());
    case DType::kUint8: return visit(std::type_identity<uint8_t>());
    case DType::kInt8: return visit(std::type_identity<int8_t>());
    case DType::kInt16: return visit(std::type_identity<int16_t>());
    case DType::kInt32: return visit(std::type_identity<int32_t>());
    case DType::kInt64: return visit(std::type_identity<int64_t>());
    case DType::kFloat16: return visit(std::type_identity<Float16>());
    case DType::kBFloat16: return visit(std::type_identity<BFloat16>());
    case DType::kFloat32: return visit(std::type_identity<float>());
    case DType::kFloat64: break;
  }
  // clang-format on
  return visit(std::type_identity<double>());
}

// Returns the dtype of a C++ type. For a type that has none, the result fails IsValid().
template <typename T>
constexpr DType DTypeOf() {
  for (const DType dtype : kAllDTypes) {
    if (VisitDType(dtype, []<typename U>(std::type_identity<U>) {
          return std::is_same_v<std::remove_cv_t<T>, U>;
        })) {
      return dtype;
    }
  }
  return DType{};
}

template <typename T>
concept Element = IsValid(DTypeOf<T>());

// Bytes in one element.
constexpr size_t SizeOf(DType dtype) {
  return VisitDType(dtype, []<typename T>(std::type_identity<T>) { return sizeof(T); });
}

// NumPy's names, as in "float32".
std::string_view NameOf(DType dtype);
absl::StatusOr<DType> ParseDType(std::string_view name);

}  // namespace rowfleet
