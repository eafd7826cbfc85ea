#include "net/wire/narrow_rows.h"

#include <array>

#include "base/status.h"
#include "kernels/reduce.h"

namespace rowfleet {

absl::Status CheckNarrowing(DType table_dtype, DType wire_dtype) {
  if (wire_dtype != DType::kFloat16 && wire_dtype != DType::kBFloat16)
    return InvalidArgument("the wire dtype must be float16 or bfloat16");
  if (table_dtype == DType::kFloat32) return absl::OkStatus();
  return InvalidArgument("a wire dtype needs a table of float32, not ", NameOf(table_dtype));
}

void Widen(PieceReader& halves, DType dtype, size_t elements, std::byte* out) {
  constexpr size_t kHalf = 2;
  std::array<std::byte, kHalf> split;  // An element that lies in two pieces.
  while (elements > 0) {
    const size_t count = std::clamp<size_t>(halves.Contiguous() / kHalf, 1, elements);
    const std::byte* from = halves.TakeContiguous(kHalf * count);
    if (from == nullptr) halves.CopyTo(split.data(), kHalf);
    Convert(from == nullptr ? split.data() : from, dtype, count, out, DType::kFloat32);
    out += count * sizeof(float);
    elements -= count;
  }
}

}  // namespace rowfleet
