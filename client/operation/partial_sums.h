#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "client/operation/operation.h"
#include "net/wire/buffer_pool.h"
#include "net/wire/rows_codec.h"

namespace rowfleet {

absl::Status CheckBags(const Bags& bags, DType dtype);

// The rows that a pooled pull gets, one for each bag and partition, on their way to the result.
class PartialSums {
 public:
  // The bags have been checked. `out` has a row for each, and outlives it.
  PartialSums(const Bags& bags, const TableHandle& table, std::byte* out);

  const std::byte* terms() const { return reinterpret_cast<const std::byte*>(terms_.data()); }
  uint32_t BagAt(Position position) const { return terms_[position].bag; }

  // Gives a row of data() to each bag among one partition's positions, which rise. Partitions come
  // in their order, and that is the order in which their sums are added.
  std::vector<Position> ReserveRows(std::span<const Position> positions);
  std::byte* data() const { return sums_.data(); }

  // Writes the result, once all those rows have come.
  void Finish() const;

 private:
  const DType dtype_;
  const size_t row_elements_;
  std::byte* const out_;
  std::vector<BagTerm> terms_;
  std::vector<double> divisors_;  // Of each bag.
  Buffer sums_;
  std::vector<uint32_t> owners_;  // The bag of each row that is claimed.
};

}  // namespace rowfleet
