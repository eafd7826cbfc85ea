#include "cli/launch/node_resources.h"

#include <cstdlib>
#include <filesystem>

#include "base/status.h"
#include "net/host/host.h"

namespace rowfleet {

absl::StatusOr<ReservedPorts> ReservedPorts::Reserve(int copies) {
  absl::Status status;
  for (int tries = 0; tries < 100; ++tries) {
    // The second machine of this fleet only provides the master's port.
    RF_ASSIGN_OR_RETURN(LoopbackFleet loopback, LoopbackFleet::Reserve(2, copies));
    ReservedPorts ports{loopback.config.servers.front().port, loopback.config.servers.back().port};
    status = absl::OkStatus();
    for (UniqueFd& socket : loopback.reservations) {
      absl::StatusOr<UniqueFd> everywhere = BindTcp({"0.0.0.0", PortOf(socket)});
      status.Update(everywhere.status());
      if (everywhere.ok()) ports.sockets.push_back(*std::move(everywhere));
      ports.sockets.push_back(std::move(socket));
    }
    if (status.ok()) return ports;
  }
  return Annotate(status, "cannot find free ports");
}

absl::StatusOr<TemporaryFolder> TemporaryFolder::Make() {
  // A job inherits TMPDIR from where it was submitted, so this node may lack that folder.
  for (const std::string& parent : {GetEnv("TMPDIR").value_or("/tmp"), std::string("/tmp")}) {
    std::string path = parent + "/rowfleet-XXXXXX";
    if (mkdtemp(path.data()) != nullptr) return TemporaryFolder(path);
  }
  return ErrnoError("cannot make a folder in TMPDIR or in /tmp");
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace rowfleet
