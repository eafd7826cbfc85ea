#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "base/ids.h"
#include "server/storage/live_clients.h"

namespace rowfleet {

struct WriteId {
  ClientId client = ClientId::kNone;
  uint64_t sequence = 0;
  uint32_t chunk = 0;
  TableId table = {};
};

// Which entries a shard has applied, so that a retry counts once. It holds only what a live client
// might still send again: a client that is gone is refused, and so can be forgotten.
class DedupTable {
 public:
  enum class Verdict { kNew, kDuplicate, kClientGone };

  Verdict Check(const WriteId& entry) const;
  bool IsGone(ClientId client) const { return live_clients_.IsGone(client); }

  // The client has done with its sequences below `acknowledged` on the entry's table.
  void Record(const WriteId& entry, uint64_t acknowledged);

  void SetLiveClients(LiveClients live_clients);
  void DropTable(TableId table);

  // The entries that it remembers one by one.
  size_t size() const;

 private:
  friend struct StateCodec;

  struct ClientWrites {
    uint64_t acknowledged = 0;
    std::set<std::pair<uint64_t, uint32_t>> applied;  // (sequence, chunk), from `acknowledged` on.
  };

  LiveClients live_clients_;
  std::map<std::pair<ClientId, TableId>, ClientWrites> writes_;
};

}  // namespace rowfleet
