#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "kernels/device.h"
#include "kernels/pull_rule.h"
#include "kernels/update_rule.h"
#include "net/shm/segment.h"
#include "net/wire/traffic_meter.h"
#include "rowfleet/plugin.h"
#include "rowfleet/policy.h"
#include "rowfleet/table_spec.h"
#include "server/runtime/memory_budget.h"

namespace rowfleet {

// This partition's rows of one array.
struct Storage {
  std::string name;  // Empty for the table's own rows, else that of a handler's state.
  RowArray array;
  Shape row_shape;

  // On the host these two hold it, and on a GPU the third.
  std::shared_ptr<Segment> segment = nullptr;
  std::optional<MemoryBudget::Reservation> reservation = {};
  std::shared_ptr<std::byte> gpu_memory = nullptr;
};

// This partition's part of a table. Only the rows themselves ever change: setting a handler makes
// a new ShardTable that shares the storage, so a reader needs no lock once it has one.
struct ShardTable {
  // The table's own rows if `state_name` is empty. With `row_bytes` other than 0, only an array
  // whose rows have that size.
  absl::StatusOr<RowArray> FindArray(std::string_view state_name, size_t row_bytes) const;

  // Both are null on a GPU. The versions guard the state's rows too.
  Segment* segment() const { return rows->segment.get(); }
  RowVersions* versions() const { return segment() == nullptr ? nullptr : &segment()->versions(); }

  // A plain copy of some rows of one of its arrays.
  Lookup GatherOf(const RowArray& array, std::span<const LocalRow> which, std::byte* out) const {
    return {.source = array,
            .versions = versions(),
            .rows = which,
            .out_dtype = array.dtype,
            .out = out};
  }

  // Of a run of one of its arrays, to which nothing is being written.
  absl::Status CopyOut(const RowArray& run, std::byte* out) const;

  // The table's own rows, and then its handler's state.
  std::vector<const Storage*> Arrays() const;

  // Over all of them.
  uint64_t row_bytes() const;
  uint64_t bytes() const { return rows->array.rows * row_bytes(); }

  TableId id;
  TableSpec spec;
  Policy policy;
  UpdateRule rule;
  PullRule pull_rule = {};
  const HandlerFunction* custom_push = nullptr;  // Each is set if its rule is a custom one.
  const HandlerFunction* custom_pull = nullptr;
  Device* device = nullptr;
  std::shared_ptr<const Storage> rows = nullptr;
  std::vector<std::shared_ptr<const Storage>> state = {};
  std::shared_ptr<Meter> meter = std::make_shared<Meter>();
};

}  // namespace rowfleet
