#include "client/operation/partial_sums.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "kernels/reduce.h"
#include "kernels/repeat_index.h"
#include "kernels/rows.h"

namespace rowfleet {

absl::Status CheckBags(const Bags& bags, DType dtype) {
  if (!IsFloating(dtype)) {
    return InvalidArgument("pooling needs a floating-point table, not ", NameOf(dtype));
  }
  if (!bags.weights.empty() && bags.weights.size() != bags.ids.size()) {
    return InvalidArgument("there are ", bags.ids.size(), " ids and ", bags.weights.size(),
                           " weights");
  }
  if (bags.offsets.size() >= RepeatIndex::kEnd)
    return InvalidArgument("there are 2^32 bags or more");
  if (bags.offsets.empty() ? !bags.ids.empty() : bags.offsets[0] != 0) {
    return InvalidArgument("the first bag must begin at offset 0");
  }
  for (size_t bag = 1; bag < bags.offsets.size(); ++bag) {
    if (bags.offsets[bag] < bags.offsets[bag - 1] || bags.offsets[bag] > std::ssize(bags.ids)) {
      return InvalidArgument("offset ", bags.offsets[bag], " of bag ", bag, " is outside [",
                             bags.offsets[bag - 1], ", ", bags.ids.size(), "]");
    }
  }
  return absl::OkStatus();
}

PartialSums::PartialSums(const Bags& bags, const TableHandle& table, std::byte* out)
    : dtype_(table.dtype),
      row_elements_(table.row_elements),
      out_(out),
      terms_(bags.ids.size()),
      divisors_(bags.offsets.size(), 1),
      sums_(std::min(bags.ids.size(), bags.offsets.size() * table.policy.partitions()) *
            row_elements_ * SizeOf(ExactDType(dtype_))) {
  for (uint32_t bag = 0; bag < bags.offsets.size(); ++bag) {
    const size_t end = bag + 1 < bags.offsets.size() ? bags.offsets[bag + 1] : bags.ids.size();
    double weights = 0;
    for (size_t at = bags.offsets[bag]; at < end; ++at) {
      terms_[at] = {bag, bags.weights.empty() ? 1 : bags.weights[at]};
      weights += terms_[at].weight;
    }
    if (bags.pooling == Pooling::kMean) divisors_[bag] = weights;
  }
}

std::vector<Position> PartialSums::ReserveRows(std::span<const Position> positions) {
  std::vector<Position> reserved;
  for (const Position position : positions) {
    if (!reserved.empty() && owners_.back() == BagAt(position)) continue;
    reserved.push_back(owners_.size());
    owners_.push_back(BagAt(position));
  }
  return reserved;
}

void PartialSums::Finish() const {
  const DType exact = ExactDType(dtype_);
  const size_t sum_bytes = row_elements_ * SizeOf(exact);
  const size_t row_bytes = row_elements_ * SizeOf(dtype_);
  std::vector<Position> order(owners_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [this](Position row) { return owners_[row]; });

  const Buffer total(exact == dtype_ ? 0 : sum_bytes);
  ThreadPool this_thread(1);
  std::vector<const std::byte*> parts;
  auto next = order.begin();
  for (uint32_t bag = 0; bag < divisors_.size(); ++bag) {
    for (parts.clear(); next != order.end() && owners_[*next] == bag; ++next) {
      parts.push_back(sums_.data() + *next * sum_bytes);
    }
    std::byte* const row = out_ + bag * row_bytes;
    if (parts.empty() || divisors_[bag] == 0) {
      std::fill_n(row, row_bytes, std::byte{0});
      continue;
    }
    Reduce({ReduceOp::kSum,
            exact,
            row_elements_,
            parts,
            {},
            divisors_[bag],
            exact == dtype_ ? row : total.data()},
           this_thread);
    if (exact != dtype_) Convert(total.data(), exact, row_elements_, row, dtype_);
  }
}

}  // namespace rowfleet
