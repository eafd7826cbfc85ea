#include "server/storage/dedup_table.h"

#include <algorithm>

namespace rowfleet {

DedupTable::Verdict DedupTable::Check(const WriteId& entry) const {
  if (live_clients_.IsGone(entry.client)) return Verdict::kClientGone;
  const auto found = writes_.find({entry.client, entry.table});
  if (found == writes_.end()) return Verdict::kNew;
  const ClientWrites& writes = found->second;
  const bool seen = entry.sequence < writes.acknowledged ||
                    writes.applied.contains({entry.sequence, entry.chunk});
  return seen ? Verdict::kDuplicate : Verdict::kNew;
}

void DedupTable::Record(const WriteId& entry, uint64_t acknowledged) {
  if (entry.client == ClientId::kNone) return;
  ClientWrites& writes = writes_[{entry.client, entry.table}];
  writes.applied.emplace(entry.sequence, entry.chunk);
  writes.acknowledged = std::max(writes.acknowledged, acknowledged);
  writes.applied.erase(writes.applied.begin(),
                       writes.applied.lower_bound({writes.acknowledged, 0}));
}

void DedupTable::SetLiveClients(LiveClients live_clients) {
  live_clients_ = std::move(live_clients);
  std::erase_if(writes_,
                [this](const auto& writes) { return live_clients_.IsGone(writes.first.first); });
}

void DedupTable::DropTable(TableId table) {
  std::erase_if(writes_, [table](const auto& writes) { return writes.first.second == table; });
}

size_t DedupTable::size() const {
  size_t entries = 0;
  for (const auto& [key, writes] : writes_) entries += writes.applied.size();
  return entries;
}

}  // namespace rowfleet
