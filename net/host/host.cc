#include "net/host/host.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <memory>

#include "absl/strings/ascii.h"
#include "base/status.h"

namespace rowfleet {
namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

absl::StatusOr<AddressList> Lookup(const Address& address, int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int error = getaddrinfo(address.host.c_str(), Cat(address.port).c_str(), &hints, &list);
  if (error != 0) {
    const std::string why = Cat("cannot resolve ", Quote(address.host), ": ", gai_strerror(error));
    return error == EAI_NONAME || error == EAI_NODATA ? NotFound(why) : Unavailable(why);
  }
  return AddressList(list, freeaddrinfo);
}

// Empty for an address that is not IP.
std::string IpOf(const sockaddr* address) {
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

// `ip` without its zone, and as IPv4 if it is an IPv4-mapped IPv6 address.
std::string Plain(const std::string& ip) {
  const bool mapped = ip.starts_with("::ffff:") && ip.find('.') != std::string::npos;
  return mapped ? ip.substr(7) : ip.substr(0, ip.find('%'));
}

// Binds a port that nobody else holds, not even through BindTcp(), and then holds it as BindTcp()
// would.
UniqueFd ReserveLoopback(int port) {
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const int on = 1;
  UniqueFd bound(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const bool reserved =
      port <= 65535 &&
      bind(bound.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
      setsockopt(bound.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0;
  return reserved ? std::move(bound) : UniqueFd();
}

// The error of the bind() or listen() that has just failed.
absl::Status CannotListen(const Address& address) {
  if (errno != EADDRINUSE) return ErrnoError("cannot listen on ", address.ToString());
  return AlreadyExists("port ", address.port, " on ", address.host,
                       " is already in use; stop what holds it, or choose another port");
}

// Adds `count` consecutive loopback ports to `reservations`, and gives the first.
absl::StatusOr<int> ReserveRun(int count, std::vector<UniqueFd>& reservations) {
  const size_t before = reservations.size();
  for (int tries = 0; tries < 1000; ++tries) {
    reservations.resize(before);
    RF_ASSIGN_OR_RETURN(reservations.emplace_back(), BindTcp({"127.0.0.1", 0}));
    const int first = PortOf(reservations.back());
    for (int i = 1; i < count && reservations.back().valid(); ++i) {
      reservations.push_back(ReserveLoopback(first + i));
    }
    if (reservations.back().valid()) return first;
  }
  return ResourceExhausted("cannot find ", count, " free loopback ports in a row");
}

}  // namespace

std::string HostName() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "an unnamed host";
}

std::string LoopbackIdentity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code ignored;
  return Cat(boot, " ", std::filesystem::read_symlink("/proc/self/ns/net", ignored).string());
}

absl::StatusOr<std::vector<std::string>> Resolve(const std::string& host) {
  RF_ASSIGN_OR_RETURN(const AddressList list, Lookup({host, 0}, 0));
  std::vector<std::string> ips;
  for (const addrinfo* entry = list.get(); entry != nullptr; entry = entry->ai_next) {
    std::string ip = IpOf(entry->ai_addr);
    if (std::ranges::find(ips, ip) == ips.end()) ips.push_back(std::move(ip));
  }
  return ips;
}

bool IsIpAddress(const std::string& host) { return Lookup({host, 0}, AI_NUMERICHOST).ok(); }

bool IsLoopback(const std::string& ip) {
  return ip == "::1" || (Plain(ip).starts_with("127.") && IsIpAddress(ip));
}

ThisHost::ThisHost() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* address = entry->ifa_addr;
    if (address != nullptr && (address->sa_family == AF_INET || address->sa_family == AF_INET6)) {
      ips_.insert(Plain(IpOf(address)));
    }
  }
  freeifaddrs(list);
}

bool ThisHost::HasIp(const std::string& ip) const {
  return IsLoopback(ip) || ip == "0.0.0.0" || ip == "::" || ips_.contains(Plain(ip));
}

bool ThisHost::IsNamed(const std::string& host) const {
  const absl::StatusOr<std::vector<std::string>> ips = Resolve(host);
  return ips.ok() && std::ranges::any_of(*ips, [this](const std::string& ip) { return HasIp(ip); });
}

absl::StatusOr<UniqueFd> BindTcp(const Address& address) {
  RF_ASSIGN_OR_RETURN(const AddressList list, Lookup(address, AI_NUMERICHOST));
  UniqueFd bound(socket(list->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  const int off = 0;
  if (bound.valid() && list->ai_family == AF_INET6) {
    setsockopt(bound.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  }
  if (bound.valid() && setsockopt(bound.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(bound.get(), list->ai_addr, list->ai_addrlen) == 0) {
    return bound;
  }
  return CannotListen(address);
}

absl::StatusOr<UniqueFd> ListenTcp(const Address& address) {
  absl::StatusOr<UniqueFd> bound;
  if (address.host == "0.0.0.0") bound = BindTcp({"::", address.port});
  if (!bound.ok()) bound = BindTcp(address);
  RF_RETURN_IF_ERROR(bound.status());
  // The kernel cuts the backlog to the most that it allows.
  if (fcntl(bound->get(), F_SETFL, O_NONBLOCK) != 0 || listen(bound->get(), 1 << 16) != 0) {
    return CannotListen(address);
  }
  return bound;
}

bool IsGrpcNameOf(const Address& address, std::string_view name) {
  // Releases of gRPC differ in how they escape an IPv6 address, but all have it in the name.
  for (size_t at = 0; !address.host.empty() && (at = name.find(address.host, at)) != name.npos;) {
    at += address.host.size();
    if (absl::ascii_isxdigit(name.substr(at).empty() ? '0' : name[at])) continue;
    return name.ends_with(Cat(":", address.port));
  }
  return false;
}

Address PeerOf(int connection) {
  sockaddr_in6 address{};  // An IPv4 address is shorter, and has its port in the same place.
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (getpeername(connection, generic, &size) != 0) return {};
  if (generic->sa_family != AF_INET && generic->sa_family != AF_INET6) return {};
  return {Plain(IpOf(generic)), ntohs(address.sin6_port)};
}

absl::StatusOr<std::string> IpTowards(const FleetConfig& fleet) {
  std::string ip;
  for (const Address& server : fleet.servers) {
    const absl::StatusOr<AddressList> list = Lookup(server, 0);
    for (const addrinfo* to = list.ok() ? list->get() : nullptr; to != nullptr; to = to->ai_next) {
      // To connect a datagram socket sends nothing, and only finds the route.
      const UniqueFd route(socket(to->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
      sockaddr_storage storage{};
      auto* const own = reinterpret_cast<sockaddr*>(&storage);
      socklen_t size = sizeof storage;
      if (connect(route.get(), to->ai_addr, to->ai_addrlen) != 0 ||
          getsockname(route.get(), own, &size) != 0) {
        continue;
      }
      ip = IpOf(own);
      if (!IsLoopback(ip)) return ip;
    }
  }
  if (ip.empty()) return Unavailable("this host has no route to the fleet");
  return ip;
}

int PortOf(const UniqueFd& socket) {
  sockaddr_in6 address{};  // An IPv4 address has its port in the same place.
  socklen_t size = sizeof address;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

Address DefaultCoordinator(const FleetConfig& fleet) {
  Address address = fleet.servers[0];
  while (std::ranges::count(fleet.servers, address) > 0) ++address.port;
  return address;
}

absl::StatusOr<LoopbackFleet> LoopbackFleet::Reserve(int partitions, int copies) {
  LoopbackFleet fleet;
  for (int machine = 0; machine < partitions; ++machine) {
    const int ports = copies + (machine == 0 && copies > 1 ? 1 : 0);
    RF_ASSIGN_OR_RETURN(const int first, ReserveRun(ports, fleet.reservations));
    fleet.config.servers.push_back({"127.0.0.1", first});
  }
  RF_ASSIGN_OR_RETURN(fleet.config, fleet.config.WithCopies(copies));
  return fleet;
}

}  // namespace rowfleet
