#include "client/graph/feature_puller.h"

#include "base/interrupt.h"
#include "base/status.h"
#include "base/system_memory.h"

namespace rowfleet {

MutableTensorView FeaturePuller::ViewOf(size_t table, size_t first, size_t count) const {
  const TableHandle& handle = *TableAccess::HandleOf(tables_[table]);
  Shape shape = handle.shape;
  shape[0] = static_cast<int64_t>(count);
  return {rows_[table].data + first * handle.row_bytes(), handle.dtype, std::move(shape)};
}

absl::Status FeaturePuller::PullSlice(std::span<const Wanted> wanted, size_t slice,
                                      size_t slices) const {
  std::vector<Operation> pulls;
  for (size_t table = 0; table < tables_.size(); ++table) {
    const size_t before = rows_[table].count;
    const size_t fresh = wanted[table].ids.size() - before;
    const size_t first = before + fresh * slice / slices;
    const size_t count = before + fresh * (slice + 1) / slices - first;
    pulls.push_back(Operation::Fetch(Operation::Kind::kPull, TableAccess::HandleOf(tables_[table]),
                                     wanted[table].ids.subspan(first, count),
                                     ViewOf(table, first, count)));
  }
  return client_.Run(pulls);
}

absl::Status FeaturePuller::Pull(std::span<const Wanted> wanted,
                                 const std::function<absl::Status()>& meanwhile) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kWorthChecking = size_t{1} << 30;
  size_t bytes = 0;
  for (size_t table = 0; table < tables_.size(); ++table) {
    const size_t row_bytes = TableAccess::HandleOf(tables_[table])->row_bytes();
    bytes += (wanted[table].ids.size() - rows_[table].count) * row_bytes;
    if (bytes > kWorthChecking)
      RF_RETURN_IF_ERROR(Annotate(CheckSpareMemory(bytes), "the features"));
    if (rows_[table].count > 0) continue;
    // Room that is never written takes only address space.
    const size_t room = std::max(wanted[table].most, wanted[table].ids.size()) * row_bytes;
    const auto memory = std::make_shared<Buffer>(buffers_.Take(room + kCacheLine));
    rows_[table] = {memory,
                    memory->data() + -reinterpret_cast<uintptr_t>(memory->data()) % kCacheLine};
  }

  const size_t slices = std::max<size_t>(bytes / kSliceBytes, 1);
  const size_t others = meanwhile ? 1 : 0;
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> failed = false;
  absl::Status failure;
  pool_.Run(static_cast<int>(others + slices), [&](size_t task) {
    if (failed) return;
    // Only the caller's thread hears of a Ctrl-C, so its failure ends the others' waits.
    std::optional<Interruptible> follower;
    if (std::this_thread::get_id() != caller) follower.emplace([&] { return failed.load(); });
    const absl::Status status =
        task < others ? meanwhile() : PullSlice(wanted, task - others, slices);
    if (!status.ok() && !failed.exchange(true)) failure = status;
  });
  for (size_t table = 0; table < tables_.size(); ++table)
    rows_[table].count = wanted[table].ids.size();
  return failure;
}

std::vector<Subgraph::Rows> FeaturePuller::Take() const {
  std::vector<Subgraph::Rows> all(tables_.size());
  for (size_t table = 0; table < all.size(); ++table)
    all[table] = {ViewOf(table, 0, rows_[table].count), rows_[table].memory};
  return all;
}

}  // namespace rowfleet
