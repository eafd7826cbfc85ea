// DedupTable records which writes a shard has applied, so that a retry counts once. It is
// replicated state: every copy builds the same table, and a joining copy is sent it.
//
// Threads: it has no lock. Shard guards it with its apply lock.
//
// Invariant: it holds only what a live client might still send again. A client that is gone is
// refused, and so can be forgotten.
#pragma once

#include <cstdint>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/ids.h"
#include "server/storage/live_clients.h"

namespace rowfleet {

// Identifies one chunk of one client's write, and is the same in every retry.
struct WriteId {
  ClientId client = ClientId::kNone;
  uint64_t sequence = 0;
  uint32_t chunk = 0;
  TableId table = {};
};

class DedupTable {
 public:
  enum class Verdict { kNew, kDuplicate, kClientGone };

  Verdict Check(const WriteId& id) const;
  bool IsGone(ClientId client) const { return live_clients_.IsGone(client); }

  // Records an applied write. The client will not send its sequences below `acknowledged` on that
  // table again, so they are forgotten.
  void Record(const WriteId& id, uint64_t acknowledged);

  // Takes back the record of a write that has failed after all.
  void Forget(const WriteId& id);

  void SetLiveClients(LiveClients live_clients);
  void DropTable(TableId table);

  // The number of writes that are remembered one by one.
  size_t size() const;

 private:
  friend struct StateCodec;

  struct ClientWrites {
    uint64_t acknowledged = 0;
    // (sequence, chunk), from `acknowledged` on.
    absl::btree_set<std::pair<uint64_t, uint32_t>> applied;
  };

  LiveClients live_clients_;
  absl::btree_map<std::pair<ClientId, TableId>, ClientWrites> writes_;
};

}  // namespace rowfleet
