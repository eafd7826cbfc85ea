// Accepts a server's TCP connections, and hands them to gRPC. gRPC's own listener takes descriptors
// until there are none, and in release 1.51 never accepts again after that.
//
// When descriptors run short, it closes the connections that carry no call, which their callers
// dial again when they need to. If that is not enough, new connections wait in the kernel's queue.
//
// Threads: one of its own accepts. Find() and CloseAll() may be called from any.
//
// Invariants: it leaves half of the reserve for the server's files and outgoing connections. No
// failure of accept() ends it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "base/unique_fd.h"
#include "rowfleet/fleet_config.h"

namespace rowfleet {

class Acceptor {
  struct Connection;

 public:
  // Keeps a connection from being closed as idle. It may outlive the Acceptor.
  class Use {
   public:
    Use() = default;
    explicit Use(std::shared_ptr<Connection> connection);
    Use(Use&& other) noexcept = default;
    Use& operator=(Use&& other) noexcept {
      connection_.swap(other.connection_);
      return *this;
    }
    ~Use();

    // Whether the connection took a descriptor of the reserve.
    bool is_from_reserve() const;

   private:
    std::shared_ptr<Connection> connection_;
  };

  struct Options {
    std::vector<Address> listen;  // IP addresses. Port 0 takes a free one.
    int reserve;                  // The descriptors that are kept for the server's own work.
    Duration send_timeout;        // A connection ends if its data is not acknowledged for so long.
  };

  // Takes a connection, and the socket that it came from.
  using Receiver = std::function<void(int listener, UniqueFd connection)>;

  // Connections queue up until Start().
  static absl::StatusOr<std::unique_ptr<Acceptor>> Listen(Options options);
  ~Acceptor();

  const std::vector<Address>& addresses() const { return options_.listen; }

  absl::Status Start(Receiver receiver);

  // Stops listening, and then calls `last_task` on the acceptor's thread, so that a server can stop
  // when there is no thread to be had. Join() waits for that. Call it at most once.
  void StopAndRun(std::function<void()> last_task);
  void Join();

  // `peer` is gRPC's name for the caller, such as "ipv4:10.0.0.1:4000".
  Use Find(std::string_view peer);

  // Ends every connection. Their descriptors stay open, for gRPC to close.
  void CloseAll();

 private:
  Acceptor(Options options, std::vector<UniqueFd> listeners, UniqueFd wake_up);

  void Run(const Receiver& receiver);
  // Returns false if the connection has to wait.
  bool AcceptOne(int listener, const Receiver& receiver);
  void Remember(const UniqueFd& socket, Address peer, bool is_from_reserve);
  void CloseIdle(bool used_ones_too);

  const Options options_;
  std::vector<UniqueFd> listeners_;  // From Start() on, only the thread uses these two.
  Time next_sweep_;
  const UniqueFd wake_up_;

  // gRPC does not say when it closes a connection, so one is kept until its descriptor is reused.
  Mutex mutex_;
  std::map<int, std::shared_ptr<Connection>> by_descriptor_ ABSL_GUARDED_BY(mutex_);
  std::multimap<int, std::shared_ptr<Connection>> by_peer_port_ ABSL_GUARDED_BY(mutex_);
  std::function<void()> last_task_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace rowfleet
