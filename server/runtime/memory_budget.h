#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"

namespace rowfleet {

// Refuses memory before the kernel would kill the server for it. Thread-safe.
class MemoryBudget {
 public:
  // A reservation counts against the budget until it is destroyed. The budget must outlive it.
  class Reservation {
   public:
    Reservation(Reservation&& other) noexcept
        : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
    ~Reservation() { budget_.reserved_ -= bytes_; }

   private:
    friend class MemoryBudget;
    Reservation(MemoryBudget& budget, uint64_t bytes) : budget_(budget), bytes_(bytes) {}

    MemoryBudget& budget_;
    uint64_t bytes_;
  };

  // What requests may take on top of the limit, so that a server that is full of tables still
  // works.
  static constexpr uint64_t kAllowance = 32 << 20;

  // With a `limit` of 0, only the system's spare memory is a limit.
  explicit MemoryBudget(uint64_t limit) : limit_(limit) {}

  absl::StatusOr<Reservation> Reserve(uint64_t bytes);

  // Like Reserve(), for many small amounts that are soon given back. They share one kAllowance, and
  // the system's spare memory is checked only each time that they add up to another.
  absl::StatusOr<Reservation> Hold(uint64_t bytes);

  // Reserves with no check, for a backup, which cannot refuse what its primary has accepted.
  Reservation Take(uint64_t bytes);

 private:
  absl::Status CheckLimit(uint64_t before, uint64_t bytes, uint64_t allowance) const;

  const uint64_t limit_;
  std::atomic<uint64_t> reserved_ = 0;
};

}  // namespace rowfleet
