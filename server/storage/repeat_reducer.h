// RepeatReducer reduces the values of each repeated id to one, while a long write is still
// arriving. All repeats of an id travel in one chunk, so a chunk has no bound on its size. Holding
// it whole takes memory that is new to the process, on every copy, and faulting that in costs
// several times as much as applying the write.
//
// Threads: it has no lock. One thread uses it.
//
// Invariant: the reduced write gives the same bits as the whole one, as long as the table's push
// handler stays the same.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/thread_pool.h"
#include "kernels/reduce_op.h"
#include "net/wire/frame.h"
#include "server/storage/row_store.h"

namespace rowfleet {

class RepeatReducer {
 public:
  struct Reduced {
    std::vector<int64_t> ids;  // In the order of their first occurrences.
    std::vector<std::byte> values;
  };

  // Null if the rule rounds in a way that one value cannot stand for: a floating-point `add`, a sum
  // that is wider than the dtype, and code that is given each value in turn.
  static std::unique_ptr<RepeatReducer> For(const UpdateRule& rule, const ArraySpec& array);

  // Whether at least half of these little-endian ids are the same as the one before.
  static bool MostlyRepeats(const Pieces& ids);

  // Takes the next bytes of the write's ids and of its values. Either may be ahead of the other.
  void Add(const Pieces& ids, const Pieces& values);

  // INVALID_ARGUMENT unless there was exactly one value for each id. Call it once, at the end.
  absl::StatusOr<Reduced> Finish();

  size_t ids_seen() const { return id_bytes_ / sizeof(int64_t); }
  size_t held_bytes() const;

 private:
  struct Run {
    int64_t id;
    size_t count;
  };

  RepeatReducer(const ArraySpec& array, std::optional<ReduceOp> op, bool averages)
      : array_(array), op_(op), averages_(averages) {}

  void AddIds(const Pieces& ids);
  void ReduceRun(Run run, const std::byte* values);

  const ArraySpec array_;
  const std::optional<ReduceOp> op_;  // Without one, the last value wins.
  const bool averages_;
  ThreadPool this_thread_{1};

  size_t id_bytes_ = 0;
  size_t value_bytes_ = 0;
  std::vector<std::byte> partial_id_;
  // What has arrived ahead of its counterpart. Of `waiting_values_`, the first `used_` bytes are
  // not.
  std::deque<Run> waiting_ids_;
  std::vector<std::byte> waiting_values_;
  size_t used_ = 0;

  Reduced reduced_;
  std::vector<size_t> counts_;                  // For each of `reduced_.ids`.
  std::unordered_map<int64_t, size_t> places_;  // In `reduced_.ids`.
  std::vector<const std::byte*> inputs_;
};

}  // namespace rowfleet
