#include "net/rpc/acceptor.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>

#include "base/status.h"
#include "base/system_limits.h"
#include "base/thread.h"
#include "net/host/host.h"

namespace rowfleet {
namespace {

// Time enough for a new connection to shake hands and make its first call.
constexpr Duration kIdleAfter = std::chrono::seconds(1);
constexpr Duration kPauseWhenFull(20);

// ThreadSanitizer follows descriptors through accept4() and fstat(), but does not see gRPC close
// them, and would report a race with the next owner of the number. So these two use neither.
UniqueFd AcceptFrom(int listener) {
  return UniqueFd(static_cast<int>(
      syscall(SYS_accept4, listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)));
}

// Returns 0 if `fd` is no open socket.
ino_t SocketIdentity(int fd) {
  struct stat file = {};
  return fstatat(fd, "", &file, AT_EMPTY_PATH) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

}  // namespace

struct Acceptor::Connection {
  // Ends the connection, unless gRPC has closed it.
  void Close() const {
    if (SocketIdentity(fd) != identity) return;
    // Check again on a duplicate, as gRPC may close `fd` meanwhile and the number be reused. With
    // no descriptor for that, the small risk is better than staying full.
    const UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    const int target = copy.valid() ? copy.get() : fd;
    if (SocketIdentity(target) == identity) shutdown(target, SHUT_RDWR);
  }

  const int fd;
  const ino_t identity;
  const Address peer;
  const bool is_from_reserve;
  std::atomic<Time> idle_since = Clock::now();
  std::atomic<int> uses = 0;
  std::atomic<bool> was_used = false;
};

Acceptor::Use::Use(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {
  ++connection_->uses;
  connection_->was_used = true;
}

Acceptor::Use::~Use() {
  if (connection_ == nullptr) return;
  // Brief calls must not keep a descriptor of the reserve, or callers that retry would hold it all.
  if (!connection_->is_from_reserve) connection_->idle_since = Clock::now();
  --connection_->uses;
}

bool Acceptor::Use::is_from_reserve() const {
  return connection_ != nullptr && connection_->is_from_reserve;
}

absl::StatusOr<std::unique_ptr<Acceptor>> Acceptor::Listen(Options options) {
  std::vector<UniqueFd> listeners;
  for (Address& address : options.listen) {
    RF_ASSIGN_OR_RETURN(listeners.emplace_back(), ListenTcp(address));
    address.port = PortOf(listeners.back());
  }
  UniqueFd wake_up(eventfd(0, EFD_CLOEXEC));
  if (!wake_up.valid()) return ErrnoError("cannot listen");
  return std::unique_ptr<Acceptor>(
      new Acceptor(std::move(options), std::move(listeners), std::move(wake_up)));
}

Acceptor::Acceptor(Options options, std::vector<UniqueFd> listeners, UniqueFd wake_up)
    : options_(std::move(options)),
      listeners_(std::move(listeners)),
      wake_up_(std::move(wake_up)) {}

Acceptor::~Acceptor() {
  eventfd_write(wake_up_.get(), 1);
  Join();
}

absl::Status Acceptor::Start(Receiver receiver) {
  RF_ASSIGN_OR_RETURN(thread_, StartThread("the acceptor", [this, receiver = std::move(receiver)] {
                        Run(receiver);
                      }));
  return absl::OkStatus();
}

void Acceptor::StopAndRun(std::function<void()> last_task) {
  MutexLock lock(mutex_);
  last_task_ = std::move(last_task);
  eventfd_write(wake_up_.get(), 1);
}

void Acceptor::Join() {
  if (thread_.joinable()) thread_.join();
}

void Acceptor::Run(const Receiver& receiver) {
  std::vector<pollfd> waits = {{wake_up_.get(), POLLIN, 0}};
  for (const UniqueFd& listener : listeners_) waits.push_back({listener.get(), POLLIN, 0});
  while (waits[0].revents == 0) {
    bool must_pause = poll(waits.data(), waits.size(), -1) < 0;
    for (size_t i = 1; i < waits.size() && !must_pause; ++i) {
      if (waits[i].revents == 0) continue;
      must_pause = true;
      LogExceptions("accepting a connection",
                    [&] { must_pause = !AcceptOne(waits[i].fd, receiver); });
    }
    // The listener stays ready, so without a pause this would spin.
    if (must_pause) poll(waits.data(), 1, static_cast<int>(kPauseWhenFull.count()));
  }
  // A forked child may have the socket too, and would keep it listening.
  for (const UniqueFd& listener : listeners_) shutdown(listener.get(), SHUT_RDWR);
  listeners_.clear();
  std::function<void()> last_task;
  {
    MutexLock lock(mutex_);
    last_task.swap(last_task_);
  }
  if (last_task) last_task();
}

bool Acceptor::AcceptOne(int listener, const Receiver& receiver) {
  const Headroom room = DescriptorHeadroom(2 * int64_t{options_.reserve});
  const int64_t reserve = room.Share(options_.reserve);
  if (room.spare < 2 * reserve) CloseIdle(/*used_ones_too=*/room.spare <= reserve);
  if (room.spare <= reserve / 2) return false;
  UniqueFd socket = AcceptFrom(listener);
  if (!socket.valid()) return errno == EAGAIN || errno == ECONNABORTED || errno == EINTR;
  const int on = 1;
  const auto timeout_ms = static_cast<int>(options_.send_timeout.count());
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(socket.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
  Address peer = PeerOf(socket.get());
  if (peer.host.empty()) return true;  // It has gone already.
  Remember(socket, std::move(peer), room.spare <= reserve);
  receiver(listener, std::move(socket));
  return true;
}

void Acceptor::Remember(const UniqueFd& socket, Address peer, bool is_from_reserve) {
  const std::shared_ptr<Connection> connection(
      new Connection{socket.get(), SocketIdentity(socket.get()), std::move(peer), is_from_reserve});
  MutexLock lock(mutex_);
  if (const auto old = std::exchange(by_descriptor_[socket.get()], connection)) {
    const auto [first, end] = by_peer_port_.equal_range(old->peer.port);
    const auto found = std::find_if(first, end, [&](const auto& one) { return one.second == old; });
    if (found != end) by_peer_port_.erase(found);
  }
  by_peer_port_.emplace(connection->peer.port, connection);
}

Acceptor::Use Acceptor::Find(std::string_view peer) {
  const auto port = static_cast<int>(ParseInteger(peer.substr(peer.rfind(':') + 1)).value_or(0));
  std::shared_ptr<Connection> newest;
  MutexLock lock(mutex_);
  for (auto [at, end] = by_peer_port_.equal_range(port); at != end; ++at) {
    if (IsGrpcNameOf(at->second->peer, peer)) newest = at->second;
  }
  return newest == nullptr ? Use() : Use(std::move(newest));
}

void Acceptor::CloseIdle(bool used_ones_too) {
  const Time now = Clock::now();
  if (now < next_sweep_) return;
  next_sweep_ = now + kIdleAfter / 10;
  MutexLock lock(mutex_);
  for (const auto& [fd, connection] : by_descriptor_) {
    if (connection->uses == 0 && now - connection->idle_since.load() > kIdleAfter &&
        (used_ones_too || !connection->was_used)) {
      connection->Close();
    }
  }
}

void Acceptor::CloseAll() {
  MutexLock lock(mutex_);
  for (const auto& [fd, connection] : by_descriptor_) connection->Close();
}

}  // namespace rowfleet
