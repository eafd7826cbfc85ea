// What a server settles before it listens.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "net/security/authenticator.h"
#include "rowfleet/server.h"
#include "server/replication/view_store/view_store.h"

namespace rowfleet {

struct StartupPlan {
  std::vector<Address> listen;  // IP addresses.
  Authenticator authenticator;
  Credentials credentials;  // For the calls that the server makes.
  Credentials view_store_credentials;
};

// Checks the fleet's configuration, and that the server id is one of its servers.
absl::Status CheckServerId(const ServerOptions& options);

// Checks the options, and that this host may serve as they say.
absl::StatusOr<StartupPlan> PlanStartup(const ServerOptions& options);

// Like PlanStartup(), for a coordinator. It reads only the options that say who may call.
absl::StatusOr<StartupPlan> PlanCoordinator(const Address& address, const ServerOptions& options);

// The port of this server's metrics, or 0 if it serves none.
int64_t MetricsPortOf(const ServerOptions& options);

// What the copies cost, and what they survive, for the log.
std::string DescribeCopies(const ServerOptions& options);

}  // namespace rowfleet
