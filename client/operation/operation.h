// An Operation is one call on one table (a push, a pull, and so on), from its validation to its
// result. Table and Batch create operations, ClientCore validates them, and RequestExecutor runs
// them.
//
// An operation is not thread-safe. Only the thread that runs it may change it: the caller's, or an
// AsyncQueue worker. Check() must succeed and Prepare() must be called before it runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/ids.h"
#include "base/time.h"
#include "rowfleet/policy.h"
#include "rowfleet/table.h"
#include "rowfleet/v1/rows.pb.h"

namespace rowfleet {

class PartialSums;
class RowCache;
class Segment;

// What a client knows about a table, or about one array of its handler's state. Immutable.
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
  // These two say what a key with no row reads as, in a keyed table.
  Initializer initializer = {};
  Missing missing = Missing::kInitial;

  size_t row_bytes() const { return row_elements * SizeOf(dtype); }
  bool keyed() const { return policy.kind() == Policy::Kind::kHashed; }
};

// What the partitions have reported about one synchronous step.
struct StepProgress {
  enum class State { kUnknown, kWaiting, kApplied, kFailed };

  explicit StepProgress(int partition_count) : partitions(partition_count, State::kUnknown) {}

  bool HasEndedAt(int partition) const { return partitions[partition] >= State::kApplied; }

  std::vector<State> partitions;
  std::vector<int> missing_ranks;  // From the latest reply that said the step is waiting.
  // The highest step number already used, as reported by the partitions where the step failed.
  int64_t highest_used = 0;

  // Arguments of the next kAwaitStep request: how long the server may wait, and, if not empty, the
  // reason why this client withdraws from the step.
  Duration wait{0};
  std::string withdrawal;
};

// A request that names no ids, and whose replies are of a size that only the servers know.
struct Inquiry {
  struct Reply {
    v1::RowsReply::Header header;  // Of the last message.
    std::vector<std::byte> rows;   // Of all the messages.
  };

  v1::RowsRequest::Header header = {};     // Only what is particular to the operation.
  std::span<const std::byte> rows = {};    // Sent whole to each partition that is asked.
  std::optional<int> only_partition = {};  // By default all are asked.
  std::vector<Reply> replies = {};         // By partition, once the operation has succeeded.

  // If set, it may give the one partition's reply from the mapped segment of the operation's table,
  // which has `segment_bytes`. If it returns false, the server is asked.
  std::function<bool(const Segment&)> answer_from = nullptr;
  size_t segment_bytes = 0;
};

// The ids and the row buffer are borrowed, and must stay valid until the operation has finished.
struct Operation {
  enum class Kind {
    kPull,
    kRead,
    kPush,
    kAssign,
    kCountNonzero,
    kPullPooled,
    kAwaitStep,
    kNearest,
    kGraph,     // Its table stands for an index of the graph.
    kContains,  // This and the rest are for keyed tables.
    kErase,
    kCountKeys,
    kScan,
  };

  static Operation Fetch(Kind kind, std::shared_ptr<const TableHandle> table,
                         std::span<const int64_t> ids, const MutableTensorView& out);
  static Operation Send(Kind kind, std::shared_ptr<const TableHandle> table,
                        std::span<const int64_t> ids, const TensorView& values,
                        const PushOptions& options = {});
  static Operation Pool(std::shared_ptr<const TableHandle> table, const Bags& bags,
                        const MutableTensorView& out);

  // `inquiry` is borrowed.
  static Operation Inquire(Kind kind, std::shared_ptr<const TableHandle> table, Inquiry& inquiry);

  bool sends_rows() const { return kind == Kind::kPush || kind == Kind::kAssign; }
  bool writes() const { return sends_rows() || kind == Kind::kErase; }

  // The bytes that are sent with each id.
  size_t sent_row_bytes() const;
  // The type and size of the row that is written to `out` for each id or bag.
  DType fetched_dtype() const;
  size_t fetched_row_bytes() const;

  // Whether the result depends on which of the two operations runs first.
  bool ConflictsWith(const Operation& other) const {
    return table->id == other.table->id && (writes() || other.writes());
  }

  // Validates everything that can be validated without a server.
  absl::Status Check(Generation generation) const;

  // Creates `sums` or `step`, if this kind of operation needs one. `bags` is not used afterwards.
  void Prepare();

  // Returns `status` with the call named in its message, as in: push to "emb": ...
  absl::Status Result() const;

  Kind kind;
  std::shared_ptr<const TableHandle> table;
  std::span<const int64_t> ids = {};
  std::byte* out = nullptr;
  const std::byte* values = nullptr;

  absl::Status status = {};  // The first failure, which may come from the check of the buffer.
  int64_t count = 0;

  PushOptions options = {};
  Bags bags = {};
  Inquiry* inquiry = nullptr;

  // The remaining fields are used while the operation runs.
  std::vector<TableId> other_tables = {};        // For a write: the other tables of its batch.
  std::shared_ptr<PartialSums> sums = nullptr;   // For a pooled pull: where the replies go.
  std::shared_ptr<StepProgress> step = nullptr;  // Shared by a step and its kAwaitStep calls.
  std::shared_ptr<RowCache> cache = nullptr;     // For a pull or a write, if the table has one.
  uint64_t sequence = 0;
  int unfinished_partitions = 0;
};

// Fills in `other_tables`, so that servers refuse each write if any table of the batch is gone.
void LinkBatchTables(std::span<Operation> batch);

// Returns the error that best explains why a batch failed, or OK.
absl::Status ResultOf(std::span<const Operation> batch);

}  // namespace rowfleet
