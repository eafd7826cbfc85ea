// gRPC's standard health service.
#pragma once

#include <functional>
#include <string>

#include "net/rpc/rpc_server.h"
#include "net/security/credentials.h"

namespace rowfleet {

// The names of the checks. An empty name means kAliveCheck.
inline constexpr const char* kAliveCheck = "alive";
inline constexpr const char* kInSyncCheck = "in-sync";

void AddHealthRoutes(Routes& routes, const std::function<bool()>& is_in_sync);

// OK if the listener at `address` passes the check.
absl::Status CheckHealth(const Address& address, const Credentials& credentials,
                         const std::string& check, Time deadline);

}  // namespace rowfleet
