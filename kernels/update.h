// Applying pushed values to rows.
#pragma once

#include <cstddef>
#include <span>

#include "base/ids.h"
#include "base/thread_pool.h"
#include "kernels/rows.h"
#include "kernels/update_rule.h"

namespace rowfleet {

// `rows` and `values` are in host memory, and the arrays are wherever the table is.
struct Update {
  UpdateRule rule;  // Not a custom one.
  RowArray target;
  std::span<const RowArray> state;  // As rule.State() lists it.
  RowVersions* versions = nullptr;  // On the host. They guard the state's rows too.
  std::span<const LocalRow> rows;
  std::span<const std::byte* const> values;  // A row for each of `rows`, at any alignment.
};

// Waking a thread to change fewer bytes of rows and state costs more than it saves.
inline constexpr size_t kMinTaskBytes = 512 << 10;

// Applies updates of one table in turn, on the CPU. The result does not depend on the number of
// threads or on the instruction set. Gathers may run meanwhile; other updates of the table may not.
void ApplyUpdates(std::span<const Update> updates, ThreadPool& pool);

inline void ApplyUpdate(const Update& update, ThreadPool& pool) {
  ApplyUpdates({&update, 1}, pool);
}

}  // namespace rowfleet
