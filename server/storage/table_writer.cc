#include "server/storage/table_writer.h"

#include "base/status.h"
#include "kernels/repeat_index.h"
#include "server/storage/keyed_row_store.h"

namespace rowfleet {

absl::StatusOr<JoinedChunks> JoinedChunks::Of(std::span<const BufferedRows* const> chunks) {
  size_t count = 0;
  for (const BufferedRows* chunk : chunks) count += chunk->ids.size();
  if (count >= RepeatIndex::kEnd) {
    return InvalidArgument("a step takes fewer than 2^32 ids in a partition, and this has ", count);
  }
  JoinedChunks all;
  all.ids.reserve(count);
  all.rows.reserve(count);
  all.values.reserve(count);
  for (const BufferedRows* chunk : chunks) {
    all.ids.insert(all.ids.end(), chunk->ids.begin(), chunk->ids.end());
    all.rows.insert(all.rows.end(), chunk->rows.begin(), chunk->rows.end());
    all.values.insert(all.values.end(), chunk->values.rows.begin(), chunk->values.rows.end());
  }
  return all;
}

std::optional<RowWrite> TableWriter::Defer(const WriteRows& write, ArrayIndex array) const {
  RowWrite deferred{{}, array, write.pushed, options_};
  if (write.route == WriteRows::Route::kAssign) return deferred;
  if (write.route != WriteRows::Route::kThroughHandler ||
      table_.rule.kind == UpdateRule::Kind::kCustom) {
    return std::nullopt;
  }
  absl::StatusOr<UpdateRule> rule = RuleFor(write.learning_rate);
  if (!rule.ok()) return std::nullopt;
  deferred.rule = *std::move(rule);
  deferred.options.is_push = true;
  return deferred;
}

absl::StatusOr<UpdateRule> TableWriter::RuleFor(std::optional<double> learning_rate) const {
  if (!learning_rate) return table_.rule;
  return UpdateRule::From(table_.PushHandlerWith(learning_rate), table_.spec.dtype);
}

absl::Status TableWriter::Apply(const WriteRows& write) {
  using Route = WriteRows::Route;
  if (write.route == Route::kThroughHandler) return Push(write.pushed, write.learning_rate);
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
  RF_ASSIGN_OR_RETURN(const UpdateRule rule, RuleFor(learning_rate));
  return Write(rule, pushed);
}

absl::Status TableWriter::AssignOutcome(const CustomHandlerResult& outcome) {
  RF_RETURN_IF_ERROR(outcome.status);
  const size_t row_bytes = table_.values().row_bytes();
  std::vector<const std::byte*> values(outcome.rows.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = &outcome.values[i * row_bytes];
  return Write(UpdateRule(), {outcome.ids, outcome.rows, values});
}

absl::Status TableWriter::Write(const UpdateRule& rule, const PushedRows& pushed) {
  fault_ = table_.store->Apply(rule, kValuesArray, pushed, options_);
  ++*table_.version;
  return fault_;
}

}  // namespace rowfleet
