// Pushing and pulling the rows of one table. Get a Table from Client::CreateTable() or
// Client::OpenTable().
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "rowfleet/future.h"
#include "rowfleet/policy.h"
#include "rowfleet/table_spec.h"
#include "rowfleet/tensor.h"

namespace rowfleet {

class ClientCore;
struct TableHandle;

// Global row ids, in any order. They may repeat. In a keyed table, every value is one.
using Ids = std::span<const int64_t>;

struct PushOptions {
  // A step number makes the push synchronous. The servers collect one push from every member of
  // this client's role, even from a member with no ids, and apply them as one update in rank order.
  // The call returns when that is done. All members must give the same number, higher than any that
  // they have used on this table, even in a step that failed.
  std::optional<int64_t> step = {};

  // Overrides the handler's parameter "lr" for this push. All members of a step must give the same
  // value.
  std::optional<double> learning_rate = {};

  // kBFloat16 or kFloat16 sends the values of a float32 table in half the bytes. Each is rounded to
  // the nearest, which changes it by at most 2^-8 of itself, or 2^-11. Float16 keeps fewer digits
  // below 6.1e-5, and a push with a value beyond its 65,504 is refused. The table, its state and
  // the arithmetic stay float32.
  std::optional<DType> wire_dtype = {};

  // The values of a floating-point table are divided by this as they are sent, which saves a pass
  // over gradients that are to be averaged.
  double divisor = 1;
};

struct CacheOptions {
  size_t max_bytes = 0;  // Of the rows and of their index. 0 removes the cache.

  // For how long a row is served after it was fetched, and so how long other clients' writes may go
  // unseen. Only a read-only table needs none, and its cache is exact.
  std::optional<std::chrono::milliseconds> staleness = {};
};

struct CacheStats {
  int64_t hits = 0;  // These two count ids.
  int64_t misses = 0;
  int64_t rows = 0;
  int64_t capacity = 0;  // In rows.
};

enum class Pooling { kSum, kMean };

// Groups of ids, as torch.nn.EmbeddingBag takes them.
struct Bags {
  Ids ids;
  // The index in `ids` at which each bag begins, starting with 0. The last bag ends where `ids`
  // ends.
  std::span<const int64_t> offsets;
  std::span<const float> weights = {};  // Empty, or one weight for each id.
  // A mean divides by the sum of the weights. If that sum is 0, as for an empty bag, the row is
  // zeros.
  Pooling pooling = Pooling::kSum;
};

// What a key that has no row reads as. A handler's state always reads as zeros.
enum class Missing {
  kInitial,  // The row that its first push would start from.
  kZeros,
};

struct ScanOptions {
  int64_t piece_keys = 65536;  // The most keys in a piece.
  bool with_rows = false;      // Also fetch their rows, as Read() gives them.
};

// Is given each piece of a scan, which is never empty and is valid only during the call. `rows` has
// no rows unless they were asked for. An error ends the scan.
using ScanVisitor = std::function<absl::Status(Ids keys, const TensorView& rows)>;

// Where a scan has got to. A new one is at the start.
struct ScanCursor {
  int partition = 0;
  uint64_t position = 0;
  bool done = false;
};

enum class Metric {
  kDot,
  kCosine,  // 0 if either vector is all zeros.
  kL2,      // The Euclidean distance, of which the lowest is the best.
};

// The best rows for each of several queries, with the best first, and of equal ones the lowest id.
struct Neighbors {
  int64_t k = 0;               // As asked for, unless the table has fewer rows.
  std::vector<int64_t> ids;    // [queries, k]
  std::vector<double> scores;  // [queries, k]
};

struct TableInfo {
  TableSpec spec;
  std::vector<std::string> state;  // The names of the handler's state arrays; see Table::State().
};

// A handle to one table. If another table replaces it under the same name, the handle does not
// follow. Thread-safe and cheap to copy. Its calls fail once its client is closed.
//
// Row i of a buffer belongs to ids[i]. A call with a bad id or buffer changes nothing. The calls
// that one client makes on one table take effect in the order in which they were made.
class Table {
 public:
  const std::string& name() const;
  DType dtype() const;
  const Shape& shape() const;
  int64_t rows() const { return shape()[0]; }  // 0 for a keyed table; see Size().
  bool keyed() const { return policy().kind() == Policy::Kind::kHashed; }
  size_t row_elements() const;
  const Policy& policy() const;

  // Whether the CreateTable() that gave this handle made the table, rather than attached to it.
  bool created() const;

  // Fetches rows through the pull handler. No row is seen half updated, and each includes every
  // push that returned OK before this call.
  absl::Status Pull(Ids ids, const MutableTensorView& out) const;

  // Like Pull() above, but returns the rows in a new flat vector.
  template <Element T>
  absl::StatusOr<std::vector<T>> Pull(Ids ids) const {
    std::vector<T> out(ids.size() * row_elements());
    if (absl::Status status = Pull(ids, out); !status.ok()) return status;
    return out;
  }

  // Fetches the sum or mean of each bag's rows, from a floating-point table. The servers pool their
  // own rows, so at most one row is sent for each bag and partition.
  absl::Status PullPooled(const Bags& bags, const MutableTensorView& out) const;

  // Applies `values` through the push handler. A push that returns OK has been applied exactly
  // once. After a timeout or an outage it has been applied to each row at most once.
  absl::Status Push(Ids ids, const TensorView& values, const PushOptions& options = {}) const;

  // Like Pull() and Push(), but they bypass the handlers. If an id repeats, its last assignment
  // wins.
  absl::Status Read(Ids ids, const MutableTensorView& out) const;
  absl::Status Assign(Ids ids, const TensorView& values) const;

  // The asynchronous calls copy the ids and the bags, and borrow the rows until they are done.
  Future PullAsync(Ids ids, const MutableTensorView& out) const;
  Future PullPooledAsync(const Bags& bags, const MutableTensorView& out) const;
  Future PushAsync(Ids ids, const TensorView& values, const PushOptions& options = {}) const;
  Future ReadAsync(Ids ids, const MutableTensorView& out) const;
  Future AssignAsync(Ids ids, const TensorView& values) const;

  // Counts the nonzero elements in all partitions.
  absl::StatusOr<int64_t> CountNonzero() const;

  // Finds the best `k` rows of a floating-point table for each query, on the servers, exactly, and
  // while pushes go on. `queries` has rows of the table's shape: float64 for a table of float64,
  // and else float32. The rows are those that Read() gives.
  absl::StatusOr<Neighbors> Nearest(const TensorView& queries, int64_t k,
                                    Metric metric = Metric::kDot) const;

  // The number of rows, which for a keyed table is asked of the servers.
  absl::StatusOr<int64_t> Size() const;

  // A handle to the same table, whose pulls and reads give this for a key that has no row.
  Table WithMissing(Missing missing) const;

  // The next four are for keyed tables only.

  // Sets `found`, which has a bool for each key, to whether the key has a row.
  absl::Status Contains(Ids keys, const MutableTensorView& found) const;

  // Removes the keys' rows and their state. Keys that have none are ignored. It takes effect
  // exactly once, like a push.
  absl::Status Erase(Ids keys) const;

  // Visits all keys, in no particular order, while pushes go on. A key that has a row throughout is
  // visited exactly once. One that comes or goes meanwhile may be missed, or visited again.
  absl::Status Scan(const ScanVisitor& visit, const ScanOptions& options = {}) const;

  // One step of Scan(): visits the next piece, unless there is none, and moves the cursor on.
  absl::Status ScanPiece(ScanCursor& cursor, const ScanVisitor& visit,
                         const ScanOptions& options = {}) const;

  // These change the handler for every client. The handler's state is kept if only its parameters
  // change.
  absl::Status SetPushHandler(const Handler& handler) const;
  absl::Status SetPullHandler(const Handler& handler) const;

  // Like SetPushHandler(), for a job that is about to train the table. Its claim lasts as long as
  // this client. While another job has a claim, only the handler's parameters can be changed this
  // way, and anything more is FAILED_PRECONDITION.
  absl::Status ClaimPushHandler(const Handler& handler) const;
  // Like SetPushHandler(), but does nothing while another job has a claim.
  absl::Status SuggestPushHandler(const Handler& handler) const;

  // From now on the servers refuse every change to the rows and to the handlers, for every client.
  // The push handler's state is dropped. It cannot be undone, except by replacing the table.
  absl::Status MakeReadOnly() const;

  // Keeps the most wanted rows in this client, for the Pull() of all its handles to the table, and
  // for the features of samples. Rows that it reads from a server's memory are not kept. The client
  // always sees its own writes, and after a barrier everyone's. A new call starts a new cache.
  absl::Status SetCache(const CacheOptions& options) const;
  CacheStats cache_stats() const;

  // A handle to an array that the handler keeps, such as Adagrad's "sum", for Read() and Assign().
  absl::StatusOr<Table> State(const std::string& state_name) const;

  // Fetches the table's current definition from the fleet.
  absl::StatusOr<TableInfo> Describe() const;

 private:
  friend class Batch;
  friend struct TableAccess;

  Table(std::shared_ptr<ClientCore> core, std::shared_ptr<const TableHandle> handle);

  std::shared_ptr<ClientCore> core_;
  std::shared_ptr<const TableHandle> handle_;
};

}  // namespace rowfleet
