// The `rows` of a request, from the caller's values.
#pragma once

#include <span>

#include "client/operation/operation.h"
#include "net/wire/frame.h"

namespace rowfleet {

// Checks a push's wire dtype and divisor against its table and its values.
absl::Status CheckEncoding(const Operation& operation);

// Bytes [first, first + count) of the rows at `positions` as they travel, or of an inquiry's rows.
// Both are whole elements.
struct RequestRows {
  void CopyTo(std::byte* out) const;

  // Where they lie in the caller's memory. Empty if they must be copied, or had better be.
  Pieces InPlace() const;

  const Operation& operation;
  std::span<const Position> positions;
  size_t first;
  size_t count;
};

}  // namespace rowfleet
