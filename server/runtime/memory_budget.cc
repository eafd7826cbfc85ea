#include "server/runtime/memory_budget.h"

#include <algorithm>

#include "base/status.h"
#include "base/system_limits.h"
#include "base/system_memory.h"

namespace rowfleet {

MemoryBudget::Reservation MemoryBudget::Take(uint64_t bytes) {
  reserved_ += bytes;
  return {*this, bytes};
}

absl::StatusOr<MemoryBudget::Reservation> MemoryBudget::Reserve(uint64_t bytes) {
  RF_RETURN_IF_ERROR(CheckSpareMemory(bytes));
  RF_RETURN_IF_ERROR(CheckSpareAddressSpace(bytes));
  const uint64_t before = reserved_.fetch_add(bytes);
  Reservation reservation(*this, bytes);
  RF_RETURN_IF_ERROR(CheckLimit(before, bytes, 0));
  return reservation;
}

absl::StatusOr<MemoryBudget::Reservation> MemoryBudget::Hold(uint64_t bytes) {
  const uint64_t before = reserved_.fetch_add(bytes);
  Reservation reservation(*this, bytes);
  RF_RETURN_IF_ERROR(CheckLimit(before, bytes, kAllowance));
  if (before / kAllowance != (before + bytes) / kAllowance) {
    RF_RETURN_IF_ERROR(CheckSpareMemory(bytes));
    RF_RETURN_IF_ERROR(CheckSpareAddressSpace(bytes));
  }
  return reservation;
}

absl::Status MemoryBudget::CheckLimit(uint64_t before, uint64_t bytes, uint64_t allowance) const {
  if (limit_ == 0 || before + bytes - std::min(before + bytes, allowance) <= limit_)
    return absl::OkStatus();
  return ResourceExhausted("it needs ", FormatBytes(bytes), " of memory, and ",
                           FormatBytes(limit_ - std::min(limit_, before)),
                           " are left of --max-memory ", FormatBytes(limit_));
}

}  // namespace rowfleet
