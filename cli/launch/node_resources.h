// What a job takes for itself on a node that other jobs may be using too.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace rowfleet {

// Ports that are free on all of this host's addresses. While this object lives, the system gives
// them to nobody who asks for a free port, yet a program that names one can listen on it.
struct ReservedPorts {
  static absl::StatusOr<ReservedPorts> Reserve(int copies);

  int first_server = 0;  // The other copies' ports follow, and then the coordinator's.
  int master = 0;        // For torch.distributed.
  std::vector<UniqueFd> sockets;
};

// A new folder on this host, which is removed with all that it holds when this object is destroyed.
class TemporaryFolder {
 public:
  static absl::StatusOr<TemporaryFolder> Make();

  TemporaryFolder(TemporaryFolder&& other) noexcept : path_(std::exchange(other.path_, "")) {}
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  explicit TemporaryFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace rowfleet
