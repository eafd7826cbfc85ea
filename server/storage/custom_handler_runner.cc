#include "server/storage/custom_handler_runner.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "kernels/repeat_index.h"
#include "net/wire/buffer_pool.h"

namespace rowfleet {
namespace {

// The arguments of a handler's calls for one request. Each call is for the first few of the ids.
struct HandlerArguments {
  absl::Status MakeCalls(const HandlerPool::Invoke& invoke) {
    const std::byte* next_values = values.data();
    for (const Position count : counts) {
      shape[0] = count;
      const MutableTensorView some(rows.data(), dtype, shape);
      RF_RETURN_IF_ERROR(
          invoke({table, parameters, std::span(ids).first(count), some,
                  next_values == nullptr ? TensorView() : TensorView(next_values, dtype, shape)}));
      if (next_values != nullptr) next_values += count * (rows.size() / ids.size());
    }
    return absl::OkStatus();
  }

  std::string table;
  std::map<std::string, double> parameters;
  DType dtype;
  Shape shape;
  std::vector<int64_t> ids = {};
  std::vector<std::byte> rows = {};
  std::vector<Position> counts = {};  // How many ids each call has.
  Buffer values = {};                 // For a push: those of one call after another.
};

std::shared_ptr<HandlerArguments> ArgumentsFor(const ShardTable& table, const Handler& handler) {
  return std::make_shared<HandlerArguments>(
      HandlerArguments{table.spec.name, handler.parameters, table.spec.dtype, table.spec.shape});
}

// The first position of each id, those with the most repeats first. So the ids that have an nth
// value are always the first few.
std::vector<Position> MostRepeatedFirst(const RepeatIndex& repeats, size_t count) {
  std::vector<Position> remaining(count, 1);
  std::vector<Position> firsts;
  for (Position at = count; at-- > 0;) {
    if (repeats.Next(at) != RepeatIndex::kEnd) remaining[at] += remaining[repeats.Next(at)];
  }
  for (Position at = 0; at < count; ++at) {
    if (!repeats.IsRepeat(at)) firsts.push_back(at);
  }
  std::ranges::stable_sort(firsts, std::greater(), [&](Position at) { return remaining[at]; });
  return firsts;
}

// Row i of `out` becomes the sum or the mean of the values of the id at firsts[i].
absl::Status CombineValues(const PushedRows& pushed, const RepeatIndex& repeats,
                           std::span<const Position> firsts, Repeats how, const RowArray& out) {
  std::vector<LocalRow> places(pushed.rows.size());
  for (int64_t i = 0; i < std::ssize(firsts); ++i) {
    for (Position at = firsts[i]; at != RepeatIndex::kEnd; at = repeats.Next(at)) {
      places[at] = LocalRow{i};
    }
  }
  RF_ASSIGN_OR_RETURN(const UpdateRule rule, UpdateRule::From({"row = value", {}, how}, out.dtype));
  RowVersions versions;
  ThreadPool this_thread(1);
  ApplyUpdate({rule, out, {}, &versions, places, pushed.values}, this_thread);
  return absl::OkStatus();
}

absl::StatusOr<CustomHandlerResult> PushOnCopies(const ShardTable& table, const Handler& handler,
                                                 const PushedRows& pushed,
                                                 const HandlerPool::Watch& watch) {
  RF_RETURN_IF_ERROR(UpdateRule::From(handler, table.spec.dtype).status());
  if (pushed.rows.empty()) return CustomHandlerResult();
  RepeatIndex repeats;
  repeats.Build(pushed.ids);
  std::vector<Position> due = MostRepeatedFirst(repeats, pushed.rows.size());

  const ArraySpec& array = table.values();
  const size_t row_bytes = array.row_bytes();
  const std::shared_ptr<HandlerArguments> arguments = ArgumentsFor(table, handler);
  std::vector<LocalRow> rows;
  for (const Position at : due) {
    arguments->ids.push_back(pushed.ids[at]);
    rows.push_back(pushed.rows[at]);
  }
  arguments->rows.resize(due.size() * row_bytes);
  RF_RETURN_IF_ERROR(table.store->Gather(
      kValuesArray, array.PlainLookup(rows, arguments->rows.data()), {arguments->ids}));

  const bool combines = table.rule.combines();
  arguments->values = Buffer((combines ? due.size() : pushed.rows.size()) * row_bytes);
  std::byte* values = arguments->values.data();
  if (combines) {
    const RowArray combined{values, array.dtype, std::ssize(due), array.row_elements};
    RF_RETURN_IF_ERROR(CombineValues(pushed, repeats, due, table.rule.repeats, combined));
    arguments->counts.push_back(due.size());
    due.clear();
  }
  for (; !due.empty(); std::erase(due, RepeatIndex::kEnd)) {
    arguments->counts.push_back(due.size());
    for (Position& at : due) {
      std::memcpy(values, pushed.values[at], row_bytes);
      values += row_bytes;
      at = repeats.Next(at);
    }
  }
  RF_RETURN_IF_ERROR(
      table.handler_pool->Run({table.id, table.spec.name, handler.name, true, table.custom_push},
                              std::bind_front(&HandlerArguments::MakeCalls, arguments), watch));
  return CustomHandlerResult{absl::OkStatus(), std::move(rows), std::move(arguments->rows),
                             std::move(arguments->ids)};
}

}  // namespace

CustomHandlerResult RunCustomPushHandler(const ShardTable& table, const PushedRows& pushed,
                                         std::optional<double> learning_rate,
                                         const HandlerPool::Watch& watch) {
  absl::StatusOr<CustomHandlerResult> result =
      PushOnCopies(table, table.PushHandlerWith(learning_rate), pushed, watch);
  return result.ok() ? *std::move(result) : CustomHandlerResult{result.status()};
}

absl::Status RunCustomPullHandler(const ShardTable& table, std::span<const int64_t> ids,
                                  std::byte* rows, const HandlerPool::Watch& watch) {
  if (ids.empty()) return absl::OkStatus();
  const Handler& handler = table.spec.pull_handler;
  const std::shared_ptr<HandlerArguments> arguments = ArgumentsFor(table, handler);
  arguments->ids.assign(ids.begin(), ids.end());
  arguments->rows.assign(rows, rows + ids.size() * table.values().row_bytes());
  arguments->counts.push_back(ids.size());
  RF_RETURN_IF_ERROR(
      table.handler_pool->Run({table.id, table.spec.name, handler.name, false, table.custom_pull},
                              std::bind_front(&HandlerArguments::MakeCalls, arguments), watch));
  std::ranges::copy(arguments->rows, rows);
  return absl::OkStatus();
}

}  // namespace rowfleet
