#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <optional>
#include <string_view>

#include "base/ids.h"
#include "kernels/pull_rule.h"
#include "kernels/update_rule.h"
#include "net/wire/traffic_meter.h"
#include "rowfleet/plugin.h"
#include "rowfleet/policy.h"
#include "rowfleet/table_spec.h"
#include "server/runtime/handler_pool.h"
#include "server/storage/row_store.h"

namespace rowfleet {

inline absl::Status ReadOnlyError() {
  return FailedPrecondition("it is read-only; to change it, make a new table in its place");
}

// One partition's part of a table: its definition, its handlers and its rows. Only the rows ever
// change. Setting a handler makes a new ShardTable that shares the values, so a reader that holds
// one needs no lock.
struct ShardTable {
  // The array of a handler's state, or the table's own values if `state` is empty. A `row_bytes`
  // other than 0 is the size that the caller expects, which is stale if the handler has changed.
  absl::StatusOr<ArrayIndex> FindArray(std::string_view state, size_t row_bytes) const {
    const std::vector<ArraySpec>& arrays = store->arrays();
    const auto found = std::ranges::find(arrays, state, &ArraySpec::name);
    if (found == arrays.end()) return NotFound("its push handler keeps no state ", Quote(state));
    if (row_bytes != 0 && row_bytes != found->row_bytes()) {
      return NotFound("its rows are ", found->row_bytes(), " bytes, not ", row_bytes,
                      "; open it again");
    }
    return static_cast<ArrayIndex>(found - arrays.begin());
  }

  absl::Status CheckKeyed() const {
    return spec.keyed ? absl::OkStatus() : InvalidArgument("only a keyed table has this operation");
  }

  const ArraySpec& values() const { return store->arrays()[kValuesArray]; }

  // The push handler, with the learning rate of one push as its parameter "lr", if there is one.
  Handler PushHandlerWith(std::optional<double> learning_rate) const {
    Handler handler = spec.push_handler;
    if (learning_rate) handler.parameters["lr"] = *learning_rate;
    return handler;
  }

  TableId id;
  TableSpec spec;
  Policy policy;
  UpdateRule rule;
  PullRule pull_rule = {};
  // Each is null unless its handler is custom. They run in `handler_pool`.
  std::shared_ptr<const HandlerFunction> custom_push = nullptr;
  std::shared_ptr<const HandlerFunction> custom_pull = nullptr;
  HandlerPool* handler_pool = nullptr;
  std::shared_ptr<RowStore> store = nullptr;
  std::shared_ptr<Meter> meter = std::make_shared<Meter>();
  // Rises after each push or assignment. Each copy starts from a random number of its own.
  std::shared_ptr<std::atomic<uint64_t>> version =
      std::make_shared<std::atomic<uint64_t>>(RandomId());
};

}  // namespace rowfleet
