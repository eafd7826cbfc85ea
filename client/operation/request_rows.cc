#include "client/operation/request_rows.h"

#include <cmath>
#include <cstring>

#include "base/status.h"
#include "client/operation/partition_request.h"
#include "kernels/arithmetic.h"
#include "kernels/reduce.h"
#include "kernels/rows.h"
#include "net/wire/narrow_rows.h"

namespace rowfleet {
namespace {

bool IsEncoded(const Operation& operation) {
  return operation.options.wire_dtype || operation.options.divisor != 1;
}

// A value that became infinite on its way would spoil its row for good.
absl::Status CheckFitsFloat16(const Operation& operation) {
  constexpr float kLeastOverflow = 65520;
  const auto divisor = static_cast<float>(operation.options.divisor);
  const size_t width = operation.table->row_elements;
  for (size_t row = 0; row < operation.ids.size(); ++row) {
    int overflows = 0;
    for (size_t i = row * width; i < (row + 1) * width; ++i) {
      const float size = std::abs(LoadElement<float>(operation.values, i));
      overflows |=
          static_cast<int>(size / divisor >= kLeastOverflow) & static_cast<int>(size < INFINITY);
    }
    if (overflows == 0) continue;
    return InvalidArgument("the row at position ", row, " has a value beyond the 65504 of float16;",
                           " use bfloat16 on the wire");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckEncoding(const Operation& operation) {
  const PushOptions& options = operation.options;
  const DType dtype = operation.table->dtype;
  if (options.divisor != 1 && !IsFloating(dtype))
    return InvalidArgument("a divisor needs a floating-point table, not ", NameOf(dtype));
  if (!std::isnormal(static_cast<float>(options.divisor)) || options.divisor < 0)
    return InvalidArgument("the divisor is ", options.divisor, ", and must be finite and positive");
  if (!options.wire_dtype) return absl::OkStatus();
  RF_RETURN_IF_ERROR(CheckNarrowing(dtype, *options.wire_dtype));
  return options.wire_dtype == DType::kFloat16 ? CheckFitsFloat16(operation) : absl::OkStatus();
}

void RequestRows::CopyTo(std::byte* out) const {
  if (operation.inquiry != nullptr) {
    std::ranges::copy(operation.inquiry->rows.subspan(first, count), out);
    return;
  }
  const DType dtype = operation.table->dtype;
  const DType wire_dtype = operation.options.wire_dtype.value_or(dtype);
  const size_t narrowing = SizeOf(dtype) / SizeOf(wire_dtype);
  const size_t row_bytes = operation.sent_row_bytes();
  ForEachExtent(positions, row_bytes, first, count, [&](size_t offset, size_t length) {
    const std::byte* const from = operation.values + offset * narrowing;
    if (IsEncoded(operation)) {
      Divide(from, dtype, length / SizeOf(wire_dtype), operation.options.divisor, out, wire_dtype);
    } else {
      std::memcpy(out, from, length);
    }
    out += length;
  });
}

Pieces RequestRows::InPlace() const {
  Pieces pieces;
  if (!operation.sends_rows() || IsEncoded(operation) || count < kLeastLentPieceBytes)
    return pieces;
  ForEachExtent(positions, operation.sent_row_bytes(), first, count,
                [&](size_t offset, size_t length) {
                  pieces.emplace_back(operation.values + offset, length);
                });
  return IsWorthLending(pieces) ? pieces : Pieces();
}

}  // namespace rowfleet
