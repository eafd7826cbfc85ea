// What a mutation does to a table's rows. Shard uses these under its apply lock.
#pragma once

#include <optional>
#include <span>

#include "server/storage/mutation.h"
#include "server/storage/shard_table.h"

namespace rowfleet {

// All the chunks of a step as one push. `values` points into the chunks, which must outlive it.
struct JoinedChunks {
  static absl::StatusOr<JoinedChunks> Of(std::span<const BufferedRows* const> chunks);

  PushedRows pushed() const { return {ids, rows, values}; }

  std::vector<int64_t> ids;
  std::vector<LocalRow> rows;
  std::vector<const std::byte*> values;
};

class TableWriter {
 public:
  // Only the first `held_rows` rows are written. `unix_ms` is the mutation's. `custom_result` is
  // what the table's custom handler has made of the push, and is null if it has no such handler.
  TableWriter(const ShardTable& table, int64_t held_rows, int64_t unix_ms,
              const CustomHandlerResult* custom_result)
      : table_(table),
        options_{.row_limit = held_rows, .unix_ms = unix_ms},
        custom_result_(custom_result) {}

  // Gives the write for a WriteBatch, if it is an assign or a valid push that a kernel applies.
  // `array` is the one that it names.
  std::optional<RowWrite> Defer(const WriteRows& write, ArrayIndex array) const;

  // Applies any other write.
  absl::Status Apply(const WriteRows& write);

  // Applies the push handler, with `learning_rate`, if there is one, as its parameter "lr".
  absl::Status Push(const PushedRows& pushed, std::optional<double> learning_rate);

  // The last error if it came from the device, in which case other copies may have succeeded.
  const absl::Status& fault() const { return fault_; }

 private:
  absl::Status AssignOutcome(const CustomHandlerResult& outcome);
  absl::StatusOr<UpdateRule> RuleFor(std::optional<double> learning_rate) const;
  absl::Status Write(const UpdateRule& rule, const PushedRows& pushed);

  const ShardTable& table_;
  WriteOptions options_;
  const CustomHandlerResult* const custom_result_;
  absl::Status fault_;
};

}  // namespace rowfleet
