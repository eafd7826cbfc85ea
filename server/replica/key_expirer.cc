#include "server/replica/key_expirer.h"

#include <algorithm>
#include <cmath>

#include "server/storage/keyed_row_store.h"

namespace rowfleet {
namespace {

constexpr Duration kSweepPause(100);

}  // namespace

Duration KeyExpirer::SweepAll() {
  const ReplicaManager::Assignment assignment = manager_.assignment();
  if (assignment.replica == nullptr ||
      !manager_.CheckServes(assignment.generation_key.generation).ok()) {
    return kSweepPause;
  }
  std::map<TableId, int64_t> before = std::exchange(next_slots_, {});
  for (const Shard::TablePtr& table : assignment.replica->state().shard().Tables()) {
    const std::optional<double> ttl = table->spec.keyed.value_or(KeyedOptions()).ttl;
    // After a failure, as on a backup, the keys are left for a later pass.
    if (ttl) Sweep(table, *ttl, next_slots_[table->id] = before[table->id]).IgnoreError();
  }
  return kSweepPause;
}

absl::Status KeyExpirer::Sweep(const Shard::TablePtr& table, double ttl, int64_t& next_slot) {
  constexpr double kLongestPassSeconds = 60;
  const WaitLimit limit = manager_.Limit(std::chrono::seconds(1));
  RF_ASSIGN_OR_RETURN(const PrimaryLease lease, manager_.AwaitPrimaryLease(limit));
  const KeyedRowStore& store = *table->store->keyed();
  const int64_t slots = store.size();
  if (next_slot >= slots) next_slot = 0;
  const double share = ToSeconds(kSweepPause) / std::min(ttl / 8, kLongestPassSeconds);
  const int64_t end = std::min(
      slots, next_slot + static_cast<int64_t>(std::ceil(static_cast<double>(slots) * share)));
  while (next_slot < end) {
    // An erase of this many keys holds pushes up no longer than a chunk of a push would.
    const RowRange piece =
        RowRange::Piece(next_slot, end, store.row_bytes() + 256, 4 * kDefaultChunkBytes);
    next_slot = piece.end();
    std::vector<int64_t> keys = store.FindExpired(piece, UnixMillis());
    if (keys.empty()) continue;
    RF_ASSIGN_OR_RETURN(const std::shared_ptr<ValidatedWrite> erase,
                        ValidatedWrite::Expire(table, std::move(keys), manager_.server()));
    const WaitLimit for_commit = manager_.Limit(std::chrono::seconds(10));
    RF_ASSIGN_OR_RETURN(const CommitFuturePtr commit,
                        lease.replica->Write(lease.id, erase, for_commit));
    RF_RETURN_IF_ERROR(commit->Await(for_commit));
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
