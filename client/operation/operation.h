#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/ids.h"
#include "base/time.h"
#include "rowfleet/policy.h"
#include "rowfleet/table.h"

namespace rowfleet {

class PartialSums;

// What a client knows of a table, or of one array of its handler's state. It never changes.
struct TableHandle {
  Generation generation;
  TableId id;
  std::string name;
  std::string state;  // Empty for the table's own rows.
  DType dtype;
  Shape shape;
  size_t row_elements;
  Policy policy;
  bool created = false;

  size_t row_bytes() const { return row_elements * SizeOf(dtype); }
};

// What the partitions have said of one synchronous push.
struct StepProgress {
  enum class State { kUnknown, kWaiting, kApplied, kFailed };

  explicit StepProgress(int partition_count) : partitions(partition_count, State::kUnknown) {}

  bool HasEndedAt(int partition) const { return partitions[partition] >= State::kApplied; }

  std::vector<State> partitions;
  std::vector<int> missing_ranks;  // As the last partition that waits has named them.
  int64_t highest_used = 0;

  // For the next await.
  Duration wait{0};
  std::string withdrawal;
};

// One call on one table, from its check to its result. It borrows the ids and the buffer.
struct Operation {
  enum class Kind { kPull, kRead, kPush, kAssign, kCountNonzero, kPullPooled, kAwaitStep };

  static Operation Fetch(Kind kind, std::shared_ptr<const TableHandle> table,
                         std::span<const int64_t> ids, const MutableTensorView& out);
  static Operation Send(Kind kind, std::shared_ptr<const TableHandle> table,
                        std::span<const int64_t> ids, const TensorView& values,
                        const PushOptions& options = {});
  static Operation Pool(std::shared_ptr<const TableHandle> table, const Bags& bags,
                        const MutableTensorView& out);

  bool writes() const { return kind == Kind::kPush || kind == Kind::kAssign; }

  // What travels with each id, from `values`; and what comes back for each id or bag, to `out`.
  size_t sent_row_bytes() const;
  DType fetched_dtype() const;
  size_t fetched_row_bytes() const;

  // Whether it matters which of the two comes first.
  bool ConflictsWith(const Operation& other) const {
    return table->id == other.table->id && (writes() || other.writes());
  }

  // All that can be checked without a server.
  absl::Status Check(Generation generation) const;

  // Makes `sums` or `step`, once it has been checked. From then on it needs no `bags`.
  void Prepare();

  // `status`, as in: push to "emb": ...
  absl::Status Result() const;

  Kind kind;
  std::shared_ptr<const TableHandle> table;
  std::span<const int64_t> ids = {};
  std::byte* out = nullptr;
  const std::byte* values = nullptr;

  absl::Status status = {};  // The first failure, starting with that of the buffer's check.
  int64_t count = 0;

  PushOptions options = {};
  Bags bags = {};

  // While it runs.
  std::vector<TableId> other_tables = {};        // Of its batch, for a write.
  std::shared_ptr<PartialSums> sums = nullptr;   // For a pooled pull, which fetches into it.
  std::shared_ptr<StepProgress> step = nullptr;  // For a synchronous push, and its awaits.
  uint64_t sequence = 0;
  int unfinished_partitions = 0;
};

// Makes each write of a batch depend on all the batch's tables being there.
void LinkBatchTables(std::span<Operation> batch);

// The failure that says most about why a batch failed, or OK.
absl::Status ResultOf(std::span<const Operation> batch);

}  // namespace rowfleet
