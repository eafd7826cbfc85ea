#include "net/rpc/stalled_connections.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <filesystem>

#include "base/text.h"
#include "net/host/host.h"

namespace rowfleet {
namespace {

bool IsStalledAt(int fd, std::string_view peer) {
  constexpr uint32_t kStalledMs = 50;  // A full connection that moves is only slow.
  pollfd room{fd, POLLOUT, 0};
  tcp_info info{};
  socklen_t size = sizeof info;
  return IsGrpcNameOf(PeerOf(fd), peer) && poll(&room, 1, 0) == 0 &&
         getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
         info.tcpi_last_data_sent >= kStalledMs;
}

}  // namespace

void CutStalledConnections(std::string_view peer) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const auto fd = static_cast<int>(ParseInteger(entry.path().filename().string()).value_or(-1));
    if (!IsStalledAt(fd, peer)) continue;
    // Check again on a duplicate, as gRPC may close `fd` meanwhile and the number be reused.
    const UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (IsStalledAt(copy.get(), peer)) shutdown(copy.get(), SHUT_RDWR);
  }
}

}  // namespace rowfleet
