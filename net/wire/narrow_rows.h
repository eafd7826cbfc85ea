// Rows of float32 that travel as 16-bit floats: a push with a wire dtype, or a pull through a
// handler that casts.
#pragma once

#include "net/wire/frame.h"
#include "rowfleet/dtype.h"

namespace rowfleet {

// Whether a push to a table of `table_dtype` can travel as `wire_dtype`.
absl::Status CheckNarrowing(DType table_dtype, DType wire_dtype);

// Reads `elements` of the 16-bit `dtype`, and writes them to `out` as float32.
void Widen(PieceReader& halves, DType dtype, size_t elements, std::byte* out);

}  // namespace rowfleet
