#include "server/shard_table.h"

#include <algorithm>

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
