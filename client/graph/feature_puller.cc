#include "client/graph/feature_puller.h"

#include "base/interrupt.h"
#include "base/status.h"
#include "base/system_memory.h"

namespace rowfleet {
namespace {

absl::StatusOr<Subgraph::Rows> AllocateRows(const Table& table, int64_t count,
                                            BufferPool& buffers) {
  constexpr size_t kCacheLine = 64;
  constexpr int64_t kWorthChecking = int64_t{1} << 30;
  Shape shape = table.shape();
  shape[0] = count;
  RF_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(table.dtype(), shape));
  if (bytes > kWorthChecking)
    RF_RETURN_IF_ERROR(Annotate(CheckSpareMemory(bytes), "the rows of ", Quote(table.name())));
  const auto memory = std::make_shared<Buffer>(buffers.Take(bytes + kCacheLine));
  const size_t lead = -reinterpret_cast<uintptr_t>(memory->data()) % kCacheLine;
  return Subgraph::Rows{{memory->data() + lead, table.dtype(), shape}, memory};
}

// The pull of one of `slices` equal parts of the ids.
Operation PullOfSlice(const Table& table, Ids ids, const MutableTensorView& out, int slice,
                      int slices) {
  const size_t first = ids.size() * slice / slices;
  Shape shape = out.shape();
  shape[0] = ids.size() * (slice + 1) / slices - first;
  const std::shared_ptr<const TableHandle>& handle = TableAccess::HandleOf(table);
  return Operation::Fetch(Operation::Kind::kPull, handle, ids.subspan(first, shape[0]),
                          {out.data() + first * handle->row_bytes(), out.dtype(), shape});
}

}  // namespace

absl::StatusOr<std::vector<Subgraph::Rows>> PullFeatures(ClientCore& client,
                                                         std::span<const Table> tables,
                                                         std::span<const Ids> ids,
                                                         BufferPool& buffers, ThreadPool& pool) {
  constexpr size_t kSliceBytes = 24 << 20;
  std::vector<Subgraph::Rows> rows(tables.size());
  size_t bytes = 0;
  for (size_t i = 0; i < tables.size(); ++i) {
    RF_ASSIGN_OR_RETURN(rows[i], AllocateRows(tables[i], std::ssize(ids[i]), buffers));
    bytes += rows[i].view.size() * SizeOf(rows[i].view.dtype());
  }
  std::vector<absl::Status> results(std::max<size_t>(bytes / kSliceBytes, 1));
  const int slices = static_cast<int>(results.size());
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> failed = false;
  pool.Run(slices, [&](int slice) {
    if (failed) return;
    std::vector<Operation> pulls;
    pulls.reserve(tables.size());
    for (size_t i = 0; i < tables.size(); ++i)
      pulls.push_back(PullOfSlice(tables[i], ids[i], rows[i].view, slice, slices));
    // Only the caller's thread hears of a Ctrl-C, so its failure ends the others' waits.
    std::optional<Interruptible> follower;
    if (std::this_thread::get_id() != caller) follower.emplace([&] { return failed.load(); });
    const absl::Status status = client.Run(pulls);
    if (!status.ok() && !failed.exchange(true)) results[slice] = status;
  });
  for (const absl::Status& status : results) RF_RETURN_IF_ERROR(status);
  return rows;
}

}  // namespace rowfleet
