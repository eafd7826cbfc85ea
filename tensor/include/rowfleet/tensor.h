// Views of the caller's memory: dense, in row-major order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "rowfleet/dtype.h"

namespace rowfleet {

// The first axis is the rows.
using Shape = std::vector<int64_t>;

// As in "[1000, 16]".
std::string FormatShape(std::span<const int64_t> shape);

// The elements in one row of a shape that ByteSize() accepts.
size_t RowElements(std::span<const int64_t> shape);

// Returns the bytes of a whole tensor. Fails if an axis is negative or the size overflows int64_t.
absl::StatusOr<int64_t> ByteSize(DType dtype, std::span<const int64_t> shape);

// A contiguous range of elements, whose data pointer converts to `Void*`.
template <typename Range, typename Void>
concept ElementRange =
    std::ranges::contiguous_range<Range> && Element<std::ranges::range_value_t<Range>> &&
    std::is_convertible_v<decltype(std::ranges::data(std::declval<Range&>())), Void*>;

// A view owns nothing. It converts from a std::vector, std::array or std::span of an element
// type; such a view is flat, and calls check only its dtype and its number of elements. A view
// that is given a shape has that checked too.
template <typename Byte>
class BasicTensorView {
  using Void = std::conditional_t<std::is_const_v<Byte>, const void, void>;

 public:
  BasicTensorView() = default;

  template <ElementRange<Void> Range>
  // NOLINTNEXTLINE(google-explicit-constructor,bugprone-forwarding-reference-overload)
  BasicTensorView(Range&& elements, Shape shape = {})
      : data_(reinterpret_cast<Byte*>(std::ranges::data(elements))),
        dtype_(DTypeOf<std::ranges::range_value_t<Range>>()),
        size_(static_cast<int64_t>(std::ranges::size(elements))),
        shape_(std::move(shape)) {}

  // `data` holds as many elements as `shape` says, and need not be aligned.
  BasicTensorView(Void* data, DType dtype, Shape shape)
      : data_(static_cast<Byte*>(data)), dtype_(dtype), size_(1), shape_(std::move(shape)) {
    for (const int64_t axis : shape_) {
      if (__builtin_mul_overflow(size_, axis, &size_)) size_ = -1;
    }
  }

  Byte* data() const { return data_; }
  DType dtype() const { return dtype_; }
  int64_t size() const { return size_; }         // In elements.
  const Shape& shape() const { return shape_; }  // Empty if the view is flat.

 private:
  Byte* data_ = nullptr;
  DType dtype_ = DType::kFloat32;
  int64_t size_ = 0;
  Shape shape_;
};

using TensorView = BasicTensorView<const std::byte>;
using MutableTensorView = BasicTensorView<std::byte>;

// Fails unless `view` is exactly `rows` rows of a table with this dtype and shape.
template <typename Byte>
absl::Status CheckRows(const BasicTensorView<Byte>& view, int64_t rows, DType dtype,
                       const Shape& table_shape);

}  // namespace rowfleet
