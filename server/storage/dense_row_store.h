// The RowStore of a table with a fixed number of rows. The table's policy maps each id to a local
// row, and each array is one block of shared memory, or of a GPU's memory.
#pragma once

#include <memory>
#include <span>

#include "rowfleet/policy.h"
#include "server/storage/row_store.h"

namespace rowfleet {

// When the host memory of a store is taken. It counts against the budget from the start.
enum class Populate {
  kNow,     // So that no later push can be the one for which the kernel kills the server.
  kOnLoad,  // For a joining copy, which must begin to receive rows without a long pause.
};

// `arrays` has the table's own values first, with an empty name. Every row starts as zeros.
// `device` must outlive the store.
absl::StatusOr<std::shared_ptr<RowStore>> MakeDenseRowStore(TableId table, const Policy& policy,
                                                            Device& device,
                                                            std::span<const StateSpec> arrays,
                                                            Populate when,
                                                            const AllocationContext& context);

}  // namespace rowfleet
