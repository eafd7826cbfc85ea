#include "rowfleet/tensor.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace rowfleet {

std::string FormatShape(std::span<const int64_t> shape) {
  return Cat("[", absl::StrJoin(shape.begin(), shape.end(), ", "), "]");
}

size_t RowElements(std::span<const int64_t> shape) {
  size_t elements = 1;
  for (size_t axis = 1; axis < shape.size(); ++axis) elements *= shape[axis];
  return elements;
}

absl::StatusOr<int64_t> ByteSize(DType dtype, std::span<const int64_t> shape) {
  if (!IsValid(dtype)) return InvalidArgument("there is no dtype number ", dtype);
  auto bytes = static_cast<int64_t>(SizeOf(dtype));
  // Multiply from the last axis, so that a row's size is checked even when there are no rows.
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] < 0) return InvalidArgument("shape ", FormatShape(shape), " has a negative axis");
    if (__builtin_mul_overflow(bytes, shape[i], &bytes)) {
      return InvalidArgument(NameOf(dtype), " ", FormatShape(shape), " is over 2^63 bytes");
    }
  }
  return bytes;
}

template <typename Byte>
absl::Status CheckRows(const BasicTensorView<Byte>& view, int64_t rows, DType dtype,
                       const Shape& table_shape) {
  if (view.dtype() != dtype) {
    return InvalidArgument("the buffer is ", NameOf(view.dtype()), " and the table is ",
                           NameOf(dtype));
  }
  const std::span row_shape = std::span(table_shape).subspan(1);
  if (!view.shape().empty()) {
    const std::span given = std::span(view.shape()).subspan(1);
    if (!std::equal(given.begin(), given.end(), row_shape.begin(), row_shape.end())) {
      return InvalidArgument("the buffer's rows have shape ", FormatShape(given),
                             " and the table's have ", FormatShape(row_shape));
    }
    if (view.shape()[0] != rows) {
      return InvalidArgument("there are ", rows, " ids and the buffer has ", view.shape()[0],
                             " rows");
    }
  }
  int64_t elements = rows;
  for (const int64_t axis : row_shape) {
    if (__builtin_mul_overflow(elements, axis, &elements)) {
      return InvalidArgument(rows, " rows of shape ", FormatShape(row_shape), " are too many");
    }
  }
  if (view.size() != elements) {
    return InvalidArgument(rows, " rows of shape ", FormatShape(row_shape), " are ", elements,
                           " elements and the buffer has ", view.size());
  }
  if (view.data() == nullptr && elements > 0) return InvalidArgument("the buffer is null");
  return absl::OkStatus();
}

template absl::Status CheckRows(const TensorView&, int64_t, DType, const Shape&);
template absl::Status CheckRows(const MutableTensorView&, int64_t, DType, const Shape&);

}  // namespace rowfleet
