#include "server/storage/dedup_table.h"

#include <algorithm>

namespace rowfleet {

DedupTable::Verdict DedupTable::Check(const WriteId& id) const {
  if (live_clients_.IsGone(id.client)) return Verdict::kClientGone;
  const auto found = writes_.find({id.client, id.table});
  if (found == writes_.end()) return Verdict::kNew;
  const ClientWrites& writes = found->second;
  const bool seen =
      id.sequence < writes.acknowledged || writes.applied.contains({id.sequence, id.chunk});
  return seen ? Verdict::kDuplicate : Verdict::kNew;
}

void DedupTable::Record(const WriteId& id, uint64_t acknowledged) {
  if (id.client == ClientId::kNone) return;
  ClientWrites& writes = writes_[{id.client, id.table}];
  writes.applied.emplace(id.sequence, id.chunk);
  writes.acknowledged = std::max(writes.acknowledged, acknowledged);
  writes.applied.erase(writes.applied.begin(),
                       writes.applied.lower_bound({writes.acknowledged, 0}));
}

void DedupTable::Forget(const WriteId& id) {
  const auto found = writes_.find({id.client, id.table});
  if (found != writes_.end()) found->second.applied.erase({id.sequence, id.chunk});
}

void DedupTable::SetLiveClients(LiveClients live_clients) {
  live_clients_ = std::move(live_clients);
  absl::erase_if(writes_,
                 [this](const auto& writes) { return live_clients_.IsGone(writes.first.first); });
}

void DedupTable::DropTable(TableId table) {
  absl::erase_if(writes_, [table](const auto& writes) { return writes.first.second == table; });
}

size_t DedupTable::size() const {
  size_t count = 0;
  for (const auto& [key, writes] : writes_) count += writes.applied.size();
  return count;
}

}  // namespace rowfleet
