// Fewer bytes for float32 and float64, as Compression in collective.proto lays them out.
#pragma once

#include <cstddef>

#include "rowfleet/collective.h"

namespace rowfleet::collective {

inline bool IsCompressible(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64;
}

size_t EncodedBytes(DType dtype, Compression compression, size_t elements);

// False if some value would become infinite, or for 8 bits is not finite. Any alignment will do.
bool Compress(const std::byte* values, DType dtype, size_t elements, Compression compression,
              std::byte* out);
void Decompress(const std::byte* bytes, Compression compression, size_t elements, DType dtype,
                std::byte* out);

}  // namespace rowfleet::collective
