#include "server/storage/write_batch.h"

#include "base/thread.h"

namespace rowfleet {

void WriteBatch::Add(const std::shared_ptr<const ShardTable>& table, RowWrite write) {
  if (!places_.contains(table->id)) {
    tables_.push_back({table});
    places_[table->id] = tables_.size() - 1;
  }
  bytes_ += write.pushed.rows.size() * table->store->row_bytes();
  tables_[places_[table->id]].writes.push_back(std::move(write));
}

void WriteBatch::Apply(ThreadPool& pool) {
  const auto apply = [&](int index) {
    const TableWrites& one = tables_[index];
    if (one.writes.empty()) return;
    const absl::Status thrown = CatchExceptions([&] {
      one.table->store->ApplyAll(one.writes, pool);
      return absl::OkStatus();
    });
    for (const RowWrite& write : one.writes) write.fault->Update(thrown);
    ++*one.table->version;
  };
  const auto tables = static_cast<int>(tables_.size());
  // The pool takes memory before it starts a task, and so fails only with none of them done.
  const bool is_done = tables > 1 && bytes_ >= 2 * kMinTaskBytes &&
                       LogExceptions("sharing writes out", [&] { pool.Run(tables, apply); });
  for (int index = 0; !is_done && index < tables; ++index) apply(index);
  *this = {};
}

}  // namespace rowfleet
