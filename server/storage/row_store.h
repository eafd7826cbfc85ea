// RowStore is the one way to reach the rows that a partition holds of a table. Requests resolve
// ids, gather and apply through it. Joining and `rowfleet verify` scan and load it in pieces, and
// checkpoints read snapshots of it (write_tracker.h). None of them knows how the rows are laid out,
// or whether they are on a GPU.
//
// A store has several arrays with the same number of rows: the table's own values, and then each
// array of state that the push handler keeps. Row r of every array belongs to the same id.
//
// A dense store (dense_row_store.h) has a fixed local row for each id. In a keyed store
// (keyed_row_store.h) local rows are called slots: they are added as keys come, and are reused.
//
// Threads: Gather(), CopyRange() and the accessors may be called from any thread at any time. The
// caller must keep writers out while it calls any other method; Shard does so with its apply lock.
//
// Invariants: Gather() never sees half of an update to a row. Two stores that are given the same
// calls in the same order hold the same bits at the same local rows, which is what lets copies be
// compared and transferred range by range. After an error no row has changed, unless the error is
// a device fault (see kernels/device.h).
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "base/thread.h"
#include "kernels/device.h"
#include "net/shm/segment.h"

namespace rowfleet {

struct ServerContext;
class KeyedRowStore;
class WriteTracker;

// A place in RowStore::arrays().
using ArrayIndex = size_t;
inline constexpr ArrayIndex kValuesArray = 0;

// What each row of one array looks like.
struct ArraySpec {
  static ArraySpec Of(const StateSpec& array) {
    return {array.name, array.dtype, Shape(array.shape.begin() + 1, array.shape.end()),
            RowElements(array.shape)};
  }

  size_t row_bytes() const { return row_elements * SizeOf(dtype); }

  Shape ShapeFor(int64_t rows) const {
    Shape shape = row_shape;
    shape.insert(shape.begin(), rows);
    return shape;
  }

  // A lookup that copies `rows` to `out` unchanged. RowStore::Gather() fills in where they lie.
  Lookup PlainLookup(std::span<const LocalRow> rows, std::byte* out) const {
    return {.source = {.dtype = dtype, .row_elements = row_elements},
            .rows = rows,
            .out_dtype = dtype,
            .out = out};
  }

  std::string name;  // Empty for the table's own values, and else the name of a handler's state.
  DType dtype;
  Shape row_shape;
  size_t row_elements;
};

// The rows of a push. The spans have one element for each id, and a value may be unaligned.
struct PushedRows {
  std::span<const int64_t> ids;
  std::span<const LocalRow> rows;
  std::span<const std::byte* const> values;
};

// While one exists, a keyed store keeps room for the new keys of a write that is yet to be applied.
using RoomClaim = std::shared_ptr<const void>;

// What Apply() must know beside the rule and the rows.
struct WriteOptions {
  // In a dense store, rows at or past this are skipped: a copy that is joining will be sent those
  // later, with the push in them.
  int64_t row_limit = std::numeric_limits<int64_t>::max();

  // These two are for a keyed store. A push waits for admission, and an assign does not.
  bool is_push = false;
  int64_t unix_ms = 0;  // By the primary's clock.
};

// The arguments of one RowStore::Apply(), and where its error goes.
struct RowWrite {
  UpdateRule rule;
  ArrayIndex array;
  PushedRows pushed;
  WriteOptions options;
  absl::Status* fault = nullptr;
};

// The ids of a lookup, one for each of its rows. A keyed store finds the rows by these.
struct LookupIds {
  std::span<const int64_t> ids;
  bool missing_as_zeros = false;  // Otherwise a key that has no row reads as its initial one.
};

// An array that a checkpoint saves, by local row. It is valid while its store is.
struct SavedArray {
  std::string tensor;  // Its name in the checkpoint's files.
  ArraySpec spec;
  int64_t rows;
  WriteTracker* tracker;  // The store tells it of the rows that it is about to write.
  // Copies whole rows at any time, or gives ABORTED like RowStore::Gather().
  std::function<absl::Status(std::span<const LocalRow> rows, std::byte* out)> copy;
};

// The name in a checkpoint of the table's own rows, if `state` is empty, or of a handler's state.
inline std::string SavedTensorName(const std::string& state) {
  return state.empty() ? "rows" : "state." + state;
}

// Consecutive local rows.
struct RowRange {
  // The range from `first` that holds about `bytes`, has at least one row, and ends by `end`.
  static RowRange Piece(int64_t first, int64_t end, size_t row_bytes, size_t bytes) {
    return {first, std::clamp<int64_t>(static_cast<int64_t>(bytes / row_bytes), 1, end - first)};
  }

  int64_t end() const { return first + count; }

  std::vector<LocalRow> Rows() const {
    std::vector<LocalRow> rows(count);
    for (int64_t i = 0; i < count; ++i) rows[i] = LocalRow{first + i};
    return rows;
  }

  int64_t first;
  int64_t count;
};

// Cuts rows [0, `rows`) into pieces of about `bytes`, and visits them in order until one fails.
inline absl::Status ForEachPiece(int64_t rows, size_t row_bytes, size_t bytes,
                                 const std::function<absl::Status(RowRange)>& visit) {
  for (RowRange piece{0, 0}; piece.end() < rows;) {
    piece = RowRange::Piece(piece.end(), rows, row_bytes, bytes);
    RF_RETURN_IF_ERROR(visit(piece));
  }
  return absl::OkStatus();
}

// What a store needs in order to take memory, which is slow and can be cancelled.
struct AllocationContext {
  absl::Status CheckRunning() const {
    return stopping.IsSet() ? Unavailable("the server is stopping") : absl::OkStatus();
  }

  ServerContext& server;
  Generation generation;
  const Event& stopping;
};

class RowStore {
 public:
  // Both are given the rows of a range in host memory, which is valid only during the call.
  using Reader = std::function<absl::Status(std::span<const std::byte> rows)>;
  using Filler = std::function<absl::Status(const RowArray& rows)>;

  virtual ~RowStore() = default;

  virtual const std::vector<ArraySpec>& arrays() const = 0;

  // The number of local rows, which are numbered from 0. It never falls.
  virtual int64_t size() const = 0;

  // This object, if it is a keyed store, and else null.
  virtual KeyedRowStore* keyed() { return nullptr; }

  virtual const Device& device() const = 0;

  // The shared memory from which clients on this host gather for themselves. Null if there is none.
  virtual const std::shared_ptr<Segment>& segment() const = 0;

  // The local row of each id. The ids come from a request, so an error names the first that is out
  // of range or belongs to another partition. It may be called at any time, like Gather().
  // A keyed store gives placeholders, as it finds its slots only while it reads or writes them.
  virtual absl::StatusOr<std::vector<LocalRow>> Resolve(std::span<const int64_t> ids) const = 0;

  // Runs a lookup that ArraySpec::PlainLookup() began. ABORTED means that a row was being written
  // without pause: call again with the writers kept out.
  virtual absl::Status Gather(ArrayIndex array, Lookup lookup, const LookupIds& ids) const = 0;

  // Copies the rows of `range` that belong to an id to `out`, with no gaps, and returns their ids.
  // `out` has room for the whole range, or is null for only the ids. ABORTED is as for Gather().
  virtual absl::StatusOr<std::vector<int64_t>> CopyRange(ArrayIndex array, RowRange range,
                                                         std::byte* out) const = 0;

  // Applies `rule` to one array, and to the state arrays if the rule keeps state.
  virtual absl::Status Apply(const UpdateRule& rule, ArrayIndex array, const PushedRows& pushed,
                             const WriteOptions& options) = 0;

  // The same as Apply() for each in turn, which a store may share among the threads of `pool`. If
  // it throws, it has applied none.
  virtual void ApplyAll(std::span<const RowWrite> writes, ThreadPool& /*pool*/) {
    for (const RowWrite& write : writes) {
      *write.fault = CatchExceptions(
          [&] { return Apply(write.rule, write.array, write.pushed, write.options); });
    }
  }

  // All that a checkpoint must save: arrays(), and then any of the store's own. Stores that share
  // an array share its tracker. It may be called at any time.
  virtual std::vector<SavedArray> SavedArrays() const = 0;

  virtual absl::Status Scan(ArrayIndex array, RowRange range, const Reader& read) const = 0;

  // Lets `fill` write rows that no client can see yet. They start as zeros, and the ranges of an
  // array are loaded in order. It is for a dense store: a keyed one needs the keys too.
  virtual absl::Status Load(ArrayIndex array, RowRange range, const Filler& fill) = 0;

  virtual absl::StatusOr<int64_t> CountNonzero(ArrayIndex array, RowRange range) const = 0;

  // A store for another push handler, which shares this one's values. It also shares the state
  // arrays of the same names if `keep_state` is set. The others start as zeros. It reads no row, so
  // it may be called at any time.
  virtual absl::StatusOr<std::shared_ptr<RowStore>> WithState(
      std::span<const StateSpec> state, bool keep_state,
      const AllocationContext& context) const = 0;

  // Of one row in all the arrays together.
  uint64_t row_bytes() const {
    uint64_t total = 0;
    for (const ArraySpec& array : arrays()) total += array.row_bytes();
    return total;
  }

  // The memory that the table takes here.
  virtual uint64_t bytes() const { return size() * row_bytes(); }
};

}  // namespace rowfleet
