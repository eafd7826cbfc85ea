#include "partition/graph/input/node_set.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "partition/graph/input/cells.h"

namespace rowfleet {
namespace {

constexpr int64_t kNodesBetweenChecks = 1 << 16;

absl::Status RoundedIdError(std::string_view cell) {
  return InvalidArgument("the id ", Quote(cell), " may have been rounded; save all its digits");
}

absl::StatusOr<int64_t> ParseNodeId(std::string_view cell) {
  if (const std::optional<int64_t> id = ParseInteger(cell); id && *id >= 0) return *id;
  // NumPy writes even whole numbers as 8.0e+00, and R round ones as 1e+05.
  const double number = ParseNumber(cell).value_or(-1);
  if (number < 0 || number != std::floor(number) || NodeSet::NeedsNames(cell)) {
    return InvalidArgument(Quote(cell), " is not a node id, which is an integer of 0 or more",
                           IsMissing(cell) ? "" : "; if the nodes have names, pass --names");
  }
  const std::string_view mantissa = cell.substr(0, cell.find_first_of("eE"));
  const auto digits = std::ranges::count_if(mantissa, absl::ascii_isdigit);
  if (number >= 0x1p53 || (digits >= 5 && number >= std::pow(10, digits)))
    return RoundedIdError(cell);
  return static_cast<int64_t>(number);
}

}  // namespace

bool NodeSet::NeedsNames(std::string_view cell) {
  if (IsMissing(cell) || ParseInteger(cell)) return false;
  return std::ranges::all_of(cell, absl::ascii_isdigit) || !ParseNumber(cell);
}

absl::StatusOr<int64_t> NodeSet::Parse(std::string_view cell) {
  if (!is_named_) return ParseNodeId(cell);
  if (const std::optional<int64_t> known = Find(cell)) return *known;
  if (cell.empty() || (cell[0] == '#' && IsMissing(cell)) || cell.find('\n') != cell.npos)
    return InvalidArgument(Quote(cell), " is not the name of a node");
  if (cell.find("E+") != std::string_view::npos && ParseCellNumber(cell))
    return RoundedIdError(cell);
  // A string, the table's entry before and after it grows, and the arrays that number the names.
  constexpr uint64_t kBytesBesideText = 128;
  name_bytes_ += sizeof(std::string) + (cell.size() < 16 ? 0 : cell.size() + 24);
  const int64_t id = std::ssize(names_);
  if (id % kNodesBetweenChecks == 0)
    RF_RETURN_IF_ERROR(job_->CheckMemory(id, kBytesBesideText + name_bytes_ / (id + 1)));
  ids_by_name_.emplace(names_.emplace_back(cell), id);
  return id;
}

std::optional<int64_t> NodeSet::Find(std::string_view cell) const {
  if (!is_named_) {
    const absl::StatusOr<int64_t> id = ParseNodeId(cell);
    return id.ok() ? std::optional(*id) : std::nullopt;
  }
  const auto found = ids_by_name_.find(cell);
  return found == ids_by_name_.end() ? std::nullopt : std::optional(found->second);
}

void NodeSet::ExpectIdsBelow(int64_t dense_limit) { small_ids_.resize(dense_limit); }

absl::Status NodeSet::Add(int64_t id) {
  if (id < std::ssize(small_ids_)) {
    if (small_ids_[id]) return absl::OkStatus();
    small_ids_[id] = true;
  } else if (!large_ids_.insert(id).second) {
    return absl::OkStatus();
  } else if (large_ids_.size() % kNodesBetweenChecks == 0) {
    RF_RETURN_IF_ERROR(job_->CheckMemory(std::ssize(large_ids_), 32));
  }
  ++occurring_;
  lowest_ = std::min(lowest_, id);
  highest_ = std::max(highest_, id);
  return absl::OkStatus();
}

bool NodeSet::Has(int64_t id) const {
  return id < std::ssize(small_ids_) ? small_ids_[id] : large_ids_.contains(id);
}

void NodeSet::NumberRange(int64_t first, int64_t count) {
  first_ = first;
  count_ = count;
}

absl::Status NodeSet::NumberOccurring() {
  if (occurring_ == 0 || highest_ - lowest_ == occurring_ - 1) {
    NumberRange(occurring_ == 0 ? 0 : lowest_, occurring_);
    return absl::OkStatus();
  }
  RF_RETURN_IF_ERROR(job_->CheckMemory(occurring_, 48));
  ids_.reserve(occurring_);
  for (int64_t id = 0; id < std::ssize(small_ids_); ++id) {
    if (small_ids_[id]) ids_.push_back(id);
  }
  ids_.insert(ids_.end(), large_ids_.begin(), large_ids_.end());
  large_ids_ = absl::flat_hash_set<int64_t>();
  std::ranges::sort(ids_);
  numbers_.reserve(ids_.size());
  for (const int64_t id : ids_) numbers_.emplace(id, count_++);
  return absl::OkStatus();
}

void NodeSet::NumberNames(const std::vector<int64_t>& leading) {
  order_.assign(names_.size(), -1);
  for (const int64_t id : leading) {
    if (order_[id] < 0) order_[id] = count_++;
  }
  for (int64_t& number : order_) {
    if (number < 0) number = count_++;
  }
}

void NodeSet::EndReading() {
  ids_by_name_ = absl::flat_hash_map<std::string_view, int64_t>();
  numbers_ = absl::flat_hash_map<int64_t, int64_t>();
  large_ids_ = absl::flat_hash_set<int64_t>();
  small_ids_ = std::vector<bool>();
  for (int64_t id = 0; id < std::ssize(order_); ++id) {
    while (order_[id] != id) {
      std::swap(names_[id], names_[order_[id]]);
      std::swap(order_[id], order_[order_[id]]);
    }
  }
  order_ = std::vector<int64_t>();
}

}  // namespace rowfleet
