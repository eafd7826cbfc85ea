#include "server/storage/table_writer.h"

#include "base/status.h"
#include "kernels/repeat_index.h"
#include "server/storage/keyed_row_store.h"

namespace rowfleet {

absl::StatusOr<JoinedChunks> JoinedChunks::Of(const ShardTable& table,
                                              std::span<const BufferedRows* const> chunks) {
  size_t count = 0;
  for (const BufferedRows* chunk : chunks) count += chunk->ids.size();
  if (count >= RepeatIndex::kEnd) {
    return InvalidArgument("a step takes fewer than 2^32 ids in a partition, and this has ", count);
  }
  JoinedChunks all;
  all.ids.reserve(count);
  all.rows.reserve(count);
  all.values.reserve(count);
  const size_t row_bytes = table.values().row_bytes();
  for (const BufferedRows* chunk : chunks) {
    all.ids.insert(all.ids.end(), chunk->ids.begin(), chunk->ids.end());
    all.rows.insert(all.rows.end(), chunk->rows.begin(), chunk->rows.end());
    for (size_t i = 0; i < chunk->ids.size(); ++i)
      all.values.push_back(chunk->values.data() + i * row_bytes);
  }
  return all;
}

absl::Status TableWriter::Apply(const WriteRows& write, ArrayIndex array) {
  using Route = WriteRows::Route;
  if (write.route == Route::kThroughHandler) return Push(write.pushed, write.learning_rate);
  if (write.route == Route::kAssign) return Write(UpdateRule(), array, write.pushed);
  const auto expired_by =
      write.route == Route::kErase ? std::nullopt : std::optional(write.unix_ms);
  fault_ = table_.store->keyed()->Erase(write.pushed.ids, expired_by);
  return fault_;
}

absl::Status TableWriter::Push(const PushedRows& pushed, std::optional<double> learning_rate) {
  options_.is_push = true;
  if (table_.rule.kind == UpdateRule::Kind::kCustom) {
    if (custom_result_ != nullptr) return AssignOutcome(*custom_result_);
    return Internal("the push came without the result of its custom handler");
  }
  if (!learning_rate) return Write(table_.rule, kValuesArray, pushed);
  RF_ASSIGN_OR_RETURN(const UpdateRule rule,
                      UpdateRule::From(table_.PushHandlerWith(learning_rate), table_.spec.dtype));
  return Write(rule, kValuesArray, pushed);
}

absl::Status TableWriter::AssignOutcome(const CustomHandlerResult& outcome) {
  RF_RETURN_IF_ERROR(outcome.status);
  const size_t row_bytes = table_.values().row_bytes();
  std::vector<const std::byte*> values(outcome.rows.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = &outcome.values[i * row_bytes];
  return Write(UpdateRule(), kValuesArray, {outcome.ids, outcome.rows, values});
}

absl::Status TableWriter::Write(const UpdateRule& rule, ArrayIndex array,
                                const PushedRows& pushed) {
  fault_ = table_.store->Apply(rule, array, pushed, options_);
  ++*table_.version;
  return fault_;
}

}  // namespace rowfleet
