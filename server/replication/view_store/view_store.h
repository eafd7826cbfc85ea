// The view store keeps each partition's view, and so decides which copy is the primary. It is etcd
// or `rowfleet coordinator`, as --coordinator says. ViewStore is a client of either.
//
// Threads: a ViewStore is used by one thread at a time, and Access() blocks. ReplicatedLog calls it
// through AsyncViewClient.
//
// Invariants: a view is stored only if its epoch is one above the stored view's, so a swap is safe
// to repeat. A swap that has returned an error may still take effect.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "net/security/credentials.h"
#include "rowfleet/fleet_config.h"
#include "rowfleet/server.h"
#include "server/replication/protocol/view.h"

namespace rowfleet {

// The value of --coordinator.
struct ViewStoreAddress {
  // From "HOST:PORT", or "etcd://HOST[:PORT][,HOST[:PORT]...][/PREFIX]".
  static absl::StatusOr<ViewStoreAddress> Parse(std::string_view text);

  // A canonical form, which is the same however the address was written.
  std::string ToString() const;

  std::vector<Address> endpoints;
  std::optional<std::string> etcd_prefix = {};  // Unset for `rowfleet coordinator`.
};

// The store that --coordinator names, or else the coordinator that the fleet starts for itself.
absl::StatusOr<ViewStoreAddress> ViewStoreOf(const ServerOptions& options);

struct ViewKey {
  Generation generation;
  int partition;
};

class ViewStore {
 public:
  // `stopping` must outlive the result. Setting it ends every wait.
  static std::unique_ptr<ViewStore> Open(const ViewStoreAddress& address,
                                         const Credentials& credentials, const Event& stopping);

  virtual ~ViewStore() = default;

  // Gives the stored view, after storing `swap_for` if that has the next epoch. A key with no view
  // has epoch 0. After an error, the swap may yet happen.
  virtual absl::StatusOr<replication::View> Access(
      const ViewKey& key, const std::optional<replication::View>& swap_for) = 0;
};

}  // namespace rowfleet
