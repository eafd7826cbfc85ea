// A request is a SegmentId followed by a proof of the token. The reply is the server's own proof,
// with the descriptor attached. A refusal is a closed connection. The token itself is never sent,
// as anyone on the host may take the socket's name once its server has died.
#include "net/shm/segment_exchange.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <array>
#include <cstring>

#include "base/status.h"
#include "base/thread.h"
#include "net/security/token.h"

namespace rowfleet {
namespace {

struct SocketName {
  explicit SocketName(Incarnation server) {
    const std::string name = Cat("rowfleet-", absl::Hex(Raw(server)));
    name.copy(address.sun_path + 1, name.size());
    size = offsetof(sockaddr_un, sun_path) + 1 + name.size();
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

using Proof = std::array<char, SHA256_DIGEST_LENGTH>;

Proof Prove(const std::string& token, const char* speaker, const SegmentId& id) {
  const std::string text = speaker + std::string(reinterpret_cast<const char*>(&id), sizeof id);
  Proof proof{};
  HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(),
       reinterpret_cast<unsigned char*>(proof.data()), nullptr);
  return proof;
}

bool ProofsMatch(const Proof& a, const Proof& b) {
  return TokensMatch({a.data(), a.size()}, {b.data(), b.size()});
}

struct SegmentRequest {
  SegmentId id;
  Proof proof;
};

bool IsFromOwnUserOrRoot(const UniqueFd& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == geteuid() || peer.uid == 0);
}

// A proof, and room for one descriptor.
struct DescriptorMessage {
  Proof proof{};
  iovec data{proof.data(), proof.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

constexpr int kLongestExchangeMs = 500;

void LimitWaits(const UniqueFd& socket) {
  const timeval limit{.tv_usec = suseconds_t{1000} * kLongestExchangeMs};
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

}  // namespace

absl::StatusOr<std::unique_ptr<SegmentServer>> SegmentServer::Start(Incarnation server, Guard guard,
                                                                    Finder find) {
  const SocketName name(server);
  UniqueFd stop(eventfd(0, EFD_CLOEXEC));
  UniqueFd listener(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!stop.valid() || !listener.valid() || bind(listener.get(), name.get(), name.size) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return ErrnoError("cannot listen on a Unix socket");
  }
  std::unique_ptr<SegmentServer> made(
      new SegmentServer(std::move(listener), std::move(stop), std::move(guard), std::move(find)));
  RF_ASSIGN_OR_RETURN(made->thread_,
                      StartThread("the segment server", [self = made.get()] { self->Run(); }));
  return made;
}

SegmentServer::SegmentServer(UniqueFd listener, UniqueFd stop, Guard guard, Finder find)
    : listener_(std::move(listener)),
      stop_(std::move(stop)),
      guard_(std::move(guard)),
      find_(std::move(find)) {}

SegmentServer::~SegmentServer() {
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

void SegmentServer::Run() {
  std::array<pollfd, 2> waits = {{{stop_.get(), POLLIN, 0}, {listener_.get(), POLLIN, 0}}};
  while (poll(waits.data(), waits.size(), -1) <= 0 || waits[0].revents == 0) {
    const UniqueFd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (connection.valid()) {
      LogExceptions("sharing a segment", [&] { Answer(connection); });
    } else {
      poll(waits.data(), 1, 50);  // Out of descriptors, the listener would stay ready and spin.
    }
  }
}

void SegmentServer::Answer(const UniqueFd& connection) {
  LimitWaits(connection);
  if (guard_.own_user_only && !IsFromOwnUserOrRoot(connection)) return;
  SegmentRequest request{};
  if (recv(connection.get(), &request, sizeof request, 0) != sizeof request) return;
  const SegmentId& id = request.id;
  const std::string& token = guard_.token;
  if (!token.empty() && !ProofsMatch(Prove(token, "client", id), request.proof)) return;
  const std::shared_ptr<Segment> segment = find_(id);
  if (segment == nullptr) return;
  const absl::StatusOr<int> fd = segment->Share();
  if (!fd.ok()) return;

  DescriptorMessage reply{Prove(token, "server", id)};
  cmsghdr* rights = CMSG_FIRSTHDR(&reply.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  std::memcpy(CMSG_DATA(rights), &*fd, sizeof(int));
  sendmsg(connection.get(), &reply.header, MSG_NOSIGNAL);
  segment->OnShared();
}

absl::StatusOr<std::shared_ptr<const Segment>> FetchSegment(const SegmentId& id,
                                                            std::optional<size_t> bytes,
                                                            const std::string& token,
                                                            Segment::Writer writer) {
  const UniqueFd connection(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (!connection.valid()) return ErrnoError("cannot open a Unix socket");
  LimitWaits(connection);
  const SocketName name(id.server);
  const SegmentRequest request{id, Prove(token, "client", id)};
  DescriptorMessage reply;
  if (connect(connection.get(), name.get(), name.size) != 0 ||
      send(connection.get(), &request, sizeof request, MSG_NOSIGNAL) < 0) {
    return ErrnoError("cannot reach the server on this host");
  }
  pollfd wait{connection.get(), POLLIN, 0};
  poll(&wait, 1, kLongestExchangeMs);
  // A forked child may have this socket too, where a late reply must not be left.
  shutdown(connection.get(), SHUT_RD);
  const Segment::ForkLock no_fork;
  if (recvmsg(connection.get(), &reply.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) < 0 ||
      (wait.revents == 0 && reply.header.msg_controllen == 0)) {
    return Unavailable("the server on this host gave no answer");
  }
  const cmsghdr* rights = CMSG_FIRSTHDR(&reply.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) {
    return absl::PermissionDeniedError("the server refused to share the segment");
  }
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  const UniqueFd shared(fd);
  if (!token.empty() && !ProofsMatch(Prove(token, "server", id), reply.proof)) {
    return absl::PermissionDeniedError("the server has another token");
  }
  return Segment::Map(shared, id, bytes, writer);
}

}  // namespace rowfleet
