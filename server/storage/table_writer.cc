#include "server/storage/table_writer.h"

#include "base/status.h"
#include "kernels/repeat_index.h"
#include "server/storage/custom_handler_runner.h"

namespace rowfleet {
namespace {

Handler WithRate(Handler handler, std::optional<double> learning_rate) {
  if (learning_rate) handler.parameters["lr"] = *learning_rate;
  return handler;
}

}  // namespace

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
  const size_t row_bytes = table.rows->array.row_bytes();
  for (const BufferedRows* chunk : chunks) {
    all.ids.insert(all.ids.end(), chunk->ids.begin(), chunk->ids.end());
    all.rows.insert(all.rows.end(), chunk->rows.begin(), chunk->rows.end());
    for (size_t i = 0; i < chunk->ids.size(); ++i)
      all.values.push_back(chunk->values.data() + i * row_bytes);
  }
  return all;
}

CustomHandlerResult RunPushCode(const ShardTable& table, const PushedRows& pushed,
                                std::optional<double> learning_rate) {
  const Handler handler = WithRate(table.spec.push_handler, learning_rate);
  const absl::Status valid = UpdateRule::From(handler, table.spec.dtype).status();
  absl::StatusOr<CustomHandlerResult> outcome =
      valid.ok() ? RunCustomPushHandler(table, handler, pushed) : valid;
  return outcome.ok() ? *std::move(outcome) : CustomHandlerResult{outcome.status()};
}

absl::Status TableWriter::Assign(const RowArray& array, const PushedRows& pushed) {
  return Write(UpdateRule(), array, {}, pushed);
}

absl::Status TableWriter::Push(const PushedRows& pushed, std::optional<double> learning_rate) {
  if (table_.rule.kind == UpdateRule::Kind::kCustom) {
    if (code_ != nullptr) return AssignOutcome(*code_);
    return AssignOutcome(RunPushCode(table_, pushed, learning_rate));
  }
  std::vector<RowArray> state;
  state.reserve(table_.state.size());
  for (const auto& storage : table_.state) state.push_back(storage->array);
  if (!learning_rate) return Write(table_.rule, table_.rows->array, state, pushed);
  RF_ASSIGN_OR_RETURN(
      const UpdateRule rule,
      UpdateRule::From(WithRate(table_.spec.push_handler, learning_rate), table_.spec.dtype));
  return Write(rule, table_.rows->array, state, pushed);
}

absl::Status TableWriter::AssignOutcome(const CustomHandlerResult& outcome) {
  RF_RETURN_IF_ERROR(outcome.status);
  const RowArray& array = table_.rows->array;
  std::vector<const std::byte*> values(outcome.rows.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = &outcome.values[i * array.row_bytes()];
  return Assign(array, {{}, outcome.rows, values});
}

absl::Status TableWriter::Write(const UpdateRule& rule, const RowArray& array,
                                std::span<const RowArray> state, const PushedRows& pushed) {
  Update update{rule, array, state, table_.versions(), pushed.rows, pushed.values};
  JoinedChunks held;
  if (held_rows_ < array.rows) {
    for (size_t i = 0; i < pushed.rows.size(); ++i) {
      if (Raw(pushed.rows[i]) >= held_rows_) continue;
      held.rows.push_back(pushed.rows[i]);
      held.values.push_back(pushed.values[i]);
    }
    update.rows = held.rows;
    update.values = held.values;
  }
  fault_ = table_.device->Apply(update);
  return fault_;
}

}  // namespace rowfleet
