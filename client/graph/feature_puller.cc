#include "client/graph/feature_puller.h"

#include "base/interrupt.h"
#include "base/status.h"
#include "base/system_memory.h"
#include "base/thread.h"

namespace rowfleet {
namespace {

// Runs the tasks in order, on the pool, until one fails. Only the calling thread can hear of a
// Ctrl-C, so it keeps listening after its last task, and a failure ends the others' waits.
absl::Status RunTasks(ThreadPool& pool, size_t tasks,
                      const std::function<absl::Status(size_t)>& run) {
  if (tasks == 1) return run(0);
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<size_t> started = 0;
  std::atomic<size_t> finished = 0;
  Event all_finished;
  std::atomic<bool> failed = false;
  absl::Status failure;
  const auto note = [&](const absl::Status& status) {
    if (!status.ok() && !failed.exchange(true)) failure = status;
  };
  pool.Run(pool.threads(), [&](int /*thread*/) {
    const bool is_caller = std::this_thread::get_id() == caller;
    std::optional<Interruptible> follower;
    if (!is_caller) follower.emplace([&] { return failed.load(); });
    for (size_t task = started++; task < tasks; task = started++) {
      if (!failed) note(CatchExceptions([&] { return run(task); }));
      if (++finished == tasks) all_finished.Set();
    }
    while (is_caller && !all_finished.WaitUntil(Interruptible::NextCheck()))
      note(Interruptible::Check());
  });
  return failure;
}

}  // namespace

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
  const absl::Status status = RunTasks(pool_, others + slices, [&](size_t task) {
    return task < others ? meanwhile() : PullSlice(wanted, task - others, slices);
  });
  for (size_t table = 0; table < tables_.size(); ++table)
    rows_[table].count = wanted[table].ids.size();
  return status;
}

std::vector<Subgraph::Rows> FeaturePuller::Take() const {
  std::vector<Subgraph::Rows> all(tables_.size());
  for (size_t table = 0; table < all.size(); ++table)
    all[table] = {ViewOf(table, 0, rows_[table].count), rows_[table].memory};
  return all;
}

}  // namespace rowfleet
