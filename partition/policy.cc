#include "rowfleet/policy.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/status.h"
#include "partition/layout.h"

namespace rowfleet {
namespace {

absl::Status CheckSize(int64_t rows, int64_t partitions) {
  if (partitions < 1 || partitions > kMaxPartitions) {
    return InvalidArgument("there are ", partitions, " partitions, and there must be 1 to ",
                           kMaxPartitions);
  }
  if (rows < 0) return InvalidArgument("the number of rows is ", rows);
  return absl::OkStatus();
}

// Splits the rows evenly. The first partitions each take one row of the remainder.
std::vector<int64_t> EvenCounts(int64_t rows, int partitions) {
  std::vector<int64_t> counts(partitions, rows / partitions);
  for (int64_t p = 0; p < rows % partitions; ++p) ++counts[p];
  return counts;
}

std::vector<int64_t> RunningTotals(std::span<const int64_t> counts) {
  std::vector<int64_t> totals(counts.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), totals.begin() + 1);
  return totals;
}

template <typename T>
uint64_t Hash(const std::vector<T>& values, uint64_t seed) {
  return values.empty() ? seed : XXH64(values.data(), values.size() * sizeof(T), seed);
}

}  // namespace

absl::StatusOr<Policy> Policy::FromCounts(std::string name, std::span<const int64_t> counts) {
  RF_RETURN_IF_ERROR(CheckSize(0, std::ssize(counts)));
  int64_t rows = 0;
  for (size_t p = 0; p < counts.size(); ++p) {
    if (counts[p] < 0 || __builtin_add_overflow(rows, counts[p], &rows)) {
      return InvalidArgument("partition ", p, " cannot have ", counts[p], " rows");
    }
  }
  auto layout = std::make_shared<Layout>();
  layout->name = std::move(name);
  layout->partitions = static_cast<int>(counts.size());
  layout->starts = RunningTotals(counts);
  layout->fingerprint = Hash(layout->starts, 0);
  return Policy(std::move(layout));
}

absl::StatusOr<Policy> Policy::Range(int64_t rows, int partitions,
                                     std::span<const double> weights) {
  RF_RETURN_IF_ERROR(CheckSize(rows, partitions));
  if (weights.empty()) return FromCounts("range", EvenCounts(rows, partitions));
  if (std::ssize(weights) != partitions) {
    return InvalidArgument("there are ", weights.size(), " weights for ", partitions,
                           " partitions");
  }
  double total = 0;
  for (const double weight : weights) {
    if (!(weight >= 0)) return InvalidArgument("the weight ", weight, " is not 0 or more");
    total += weight;
  }
  if (total == 0 || !std::isfinite(total)) return InvalidArgument("the weights sum to ", total);
  std::vector<int64_t> counts;
  double so_far = 0;
  int64_t start = 0;
  for (const double weight : weights) {
    so_far += weight;
    const double ideal = std::round(so_far / total * static_cast<double>(rows));
    const int64_t end = ideal >= static_cast<double>(rows) ? rows : static_cast<int64_t>(ideal);
    counts.push_back(end - std::exchange(start, end));
  }
  return FromCounts("range", counts);
}

absl::StatusOr<Policy> Policy::Interleaved(int64_t rows, int partitions) {
  RF_RETURN_IF_ERROR(CheckSize(rows, partitions));
  auto layout = std::make_shared<Layout>();
  layout->name = "interleaved";
  layout->kind = Kind::kInterleaved;
  layout->partitions = partitions;
  layout->starts = RunningTotals(EvenCounts(rows, partitions));
  layout->fingerprint = Hash(layout->starts, 1);
  return Policy(std::move(layout));
}

absl::StatusOr<Policy> Policy::FromMap(std::string name, std::vector<uint16_t> owners,
                                       int partitions) {
  RF_RETURN_IF_ERROR(CheckSize(0, partitions));
  auto layout = std::make_shared<Layout>();
  std::vector<int64_t> counts(partitions);
  std::vector<int64_t>& before = layout->rows_before_block;
  layout->rank_in_block.resize(owners.size());
  for (size_t id = 0; id < owners.size(); ++id) {
    if (id % (size_t{1} << Layout::kBlockBits) == 0) {
      before.insert(before.end(), counts.begin(), counts.end());
    }
    const int owner = owners[id];
    if (owner >= partitions) {
      return InvalidArgument("id ", id, " is in partition ", owner, ", outside [0, ", partitions,
                             ")");
    }
    layout->rank_in_block[id] =
        static_cast<uint16_t>(counts[owner]++ - before[before.size() - partitions + owner]);
  }
  layout->name = std::move(name);
  layout->kind = Kind::kMap;
  layout->partitions = partitions;
  layout->starts = RunningTotals(counts);
  layout->fingerprint = Hash(owners, Hash(layout->starts, 2));
  layout->owners = std::move(owners);
  return Policy(std::move(layout));
}

absl::StatusOr<Policy> Policy::Hashed(int partitions) {
  RF_RETURN_IF_ERROR(CheckSize(0, partitions));
  auto layout = std::make_shared<Layout>();
  layout->name = "hashed";
  layout->kind = Kind::kHashed;
  layout->partitions = partitions;
  layout->starts.resize(partitions + 1);
  layout->fingerprint = Hash(layout->starts, 3);
  return Policy(std::move(layout));
}

const std::string& Policy::name() const { return layout_->name; }
Policy::Kind Policy::kind() const { return layout_->kind; }
int Policy::partitions() const { return layout_->partitions; }
int64_t Policy::rows() const { return layout_->starts.back(); }
std::span<const uint16_t> Policy::owners() const { return layout_->owners; }
uint64_t Policy::fingerprint() const { return layout_->fingerprint; }

int64_t Policy::RowsIn(int partition) const {
  return layout_->starts[partition + 1] - layout_->starts[partition];
}

absl::Status Policy::CheckIds(std::span<const int64_t> ids) const {
  if (kind() == Kind::kHashed) return absl::OkStatus();
  const auto limit = static_cast<uint64_t>(rows());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (static_cast<uint64_t>(ids[i]) >= limit) {
      return OutOfRange("id ", ids[i], " at position ", i, " is outside [0, ", limit, ")");
    }
  }
  return absl::OkStatus();
}

Policy::Place Policy::Locate(int64_t id) const {
  return layout_->WithLocator([id](auto locate) { return locate(id); });
}

std::vector<int64_t> Policy::IdsIn(int partition, int64_t first_row, int64_t count) const {
  const Layout& layout = *layout_;
  std::vector<int64_t> ids;
  ids.reserve(count);
  if (layout.kind != Kind::kMap) {
    for (int64_t row = first_row; row < first_row + count; ++row) {
      ids.push_back(layout.kind == Kind::kRanges ? layout.starts[partition] + row
                                                 : row * layout.partitions + partition);
    }
    return ids;
  }
  const int64_t blocks = std::ssize(layout.rows_before_block) / layout.partitions;
  int64_t block = 0;
  while (block + 1 < blocks &&
         layout.rows_before_block[(block + 1) * layout.partitions + partition] <= first_row) {
    ++block;
  }
  // Bisects the block, until the id of `first_row` is the partition's first from `low` on.
  int64_t low = block << Layout::kBlockBits;
  for (int64_t high = std::min((block + 1) << Layout::kBlockBits, rows()); low < high;) {
    const int64_t middle = (low + high) / 2;
    int64_t id = middle;
    while (id < high && layout.owners[id] != partition) ++id;
    if (id < high && layout.LocateInMap(id).local_row < first_row) {
      low = id + 1;
    } else {
      high = middle;
    }
  }
  for (int64_t id = low; std::ssize(ids) < count; ++id) {
    if (layout.owners[id] == partition) ids.push_back(id);
  }
  return ids;
}

}  // namespace rowfleet
