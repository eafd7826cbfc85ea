// Lossy encodings of float32 and float64 chunks. Compression in collective.proto has the formats.
#pragma once

#include <cstddef>

#include "rowfleet/collective.h"

namespace rowfleet::collective {

inline bool IsCompressible(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64;
}

size_t EncodedBytes(DType dtype, Compression compression, size_t elements);

// Returns false if some value is not finite, or is too large for the encoding. The pointers need no
// alignment.
bool Compress(const std::byte* values, DType dtype, size_t elements, Compression compression,
              std::byte* out);
void Decompress(const std::byte* bytes, Compression compression, size_t elements, DType dtype,
                std::byte* out);

}  // namespace rowfleet::collective
