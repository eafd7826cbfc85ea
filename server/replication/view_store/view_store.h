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

// Where the views are kept: what --coordinator names.
struct ViewStoreAddress {
  // From "HOST:PORT", or "etcd://HOST[:PORT][,HOST[:PORT]...][/PREFIX]".
  static absl::StatusOr<ViewStoreAddress> Parse(std::string_view text);

  // The same for all ways of writing it.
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

// A line to the store. Used by one thread at a time.
class ViewStore {
 public:
  // `stopping` outlives it, and ends every wait.
  static std::unique_ptr<ViewStore> Open(const ViewStoreAddress& address,
                                         const Credentials& credentials, const Event& stopping);

  virtual ~ViewStore() = default;

  // Gives the stored view, after storing `swap_for` if that has the next epoch. A key with no view
  // has epoch 0. After an error, the swap may yet happen.
  virtual absl::StatusOr<replication::View> Access(
      const ViewKey& key, const std::optional<replication::View>& swap_for) = 0;
};

}  // namespace rowfleet
