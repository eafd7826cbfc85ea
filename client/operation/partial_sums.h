// The client's half of a pooled pull: adding up the partitions' partial sums for each bag.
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

// Holds the partial sums of one pooled pull, one row for each pair of bag and partition, until all
// have arrived. Not thread-safe.
class PartialSums {
 public:
  // `bags` must have passed CheckBags(). `out` has a row for each bag and must outlive this object.
  PartialSums(const Bags& bags, const TableHandle& table, std::byte* out);

  const std::byte* terms() const { return reinterpret_cast<const std::byte*>(terms_.data()); }
  uint32_t BagAt(Position position) const { return terms_[position].bag; }

  // Reserves a row of data() for each bag among one partition's `positions`, which are ascending,
  // and returns the rows' indices. Call it in partition order: the sums are added in that order.
  std::vector<Position> ReserveRows(std::span<const Position> positions);
  std::byte* data() const { return sums_.data(); }

  // Writes the result to `out`. Call it after all the reserved rows have been filled.
  void Finish() const;

 private:
  const DType dtype_;
  const size_t row_elements_;
  std::byte* const out_;
  std::vector<BagTerm> terms_;
  std::vector<double> divisors_;  // One for each bag.
  Buffer sums_;
  std::vector<uint32_t> owners_;  // The bag of each reserved row.
};

}  // namespace rowfleet
