#include "net/rpc/force_close.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <filesystem>

#include "base/text.h"
#include "base/unique_fd.h"

namespace rowfleet {
namespace {

bool IsAcceptedAt(int fd, const Address& listen) {
  int type = 0;
  socklen_t type_size = sizeof type;
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_size) != 0 || type != SOCK_STREAM ||
      getpeername(fd, address, &size) != 0 || getsockname(fd, address, &size) != 0 ||
      getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return false;
  }
  const bool anywhere = listen.host == "0.0.0.0" || listen.host == "::";
  return port.data() == Cat(listen.port) &&
         (anywhere || host.data() == listen.host || host.data() == "::ffff:" + listen.host);
}

}  // namespace

void ForceCloseAccepted(const Address& listen) {
  std::error_code error;
  for (std::filesystem::directory_iterator at("/proc/self/fd", error), end; !error && at != end;
       at.increment(error)) {
    const auto fd = static_cast<int>(ParseInteger(at->path().filename().native()).value_or(-1));
    if (!IsAcceptedAt(fd, listen)) continue;
    // Check again on a duplicate, as gRPC may close `fd` meanwhile and the number be reused.
    const UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (copy.valid() && IsAcceptedAt(copy.get(), listen)) shutdown(copy.get(), SHUT_RDWR);
  }
}

}  // namespace rowfleet
