#include <iostream>

#include "base/status.h"
#include "cli/commands.h"
#include "net/services/health.h"

namespace rowfleet {

absl::Status RunHealth(const HealthFlags& flags) {
  RF_ASSIGN_OR_RETURN(const Address address, Address::Parse(flags.address));
  RF_ASSIGN_OR_RETURN(const Credentials credentials, flags.fleet.ResolvedCredentials());
  const std::string check = flags.in_sync ? kInSyncCheck : kAliveCheck;
  RF_RETURN_IF_ERROR(
      Annotate(CheckHealth(address, credentials, check, After(std::chrono::seconds(3))),
               address.ToString()));
  std::cout << address.ToString() << " is " << check << '\n';
  return absl::OkStatus();
}

}  // namespace rowfleet
