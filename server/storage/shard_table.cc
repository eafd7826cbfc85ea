#include "server/storage/shard_table.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"

namespace rowfleet {

absl::StatusOr<RowArray> ShardTable::FindArray(std::string_view state_name,
                                               size_t row_bytes) const {
  const auto found = std::ranges::find(state, state_name, &Storage::name);
  if (!state_name.empty() && found == state.end()) {
    return NotFound("its push handler keeps no state ", Quote(state_name));
  }
  const RowArray& array = state_name.empty() ? rows->array : (*found)->array;
  if (row_bytes != 0 && row_bytes != array.row_bytes()) {
    return NotFound("its rows are ", array.row_bytes(), " bytes, not ", row_bytes,
                    "; open it again");
  }
  return array;
}

absl::Status ShardTable::CopyOut(const RowArray& run, std::byte* out) const {
  if (device->is_host()) {
    std::memcpy(out, run.data, run.rows * run.row_bytes());
    return absl::OkStatus();
  }
  std::vector<LocalRow> all(run.rows);
  for (int64_t row = 0; row < run.rows; ++row) all[row] = LocalRow{row};
  return device->Fetch(GatherOf(run, all, out));
}

std::vector<const Storage*> ShardTable::Arrays() const {
  std::vector<const Storage*> arrays = {rows.get()};
  for (const auto& storage : state) arrays.push_back(storage.get());
  return arrays;
}

uint64_t ShardTable::row_bytes() const {
  uint64_t total = 0;
  for (const Storage* storage : Arrays()) total += storage->array.row_bytes();
  return total;
}

}  // namespace rowfleet
