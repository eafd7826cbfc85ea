// gRPC calls of raw streams, driven by the caller's own thread, so that one thread talks to all
// servers at once and no reply is handed from thread to thread.
//
// A Poller, with its channels and calls, is used by one thread at a time.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/time.h"
#include "net/rpc/dial_failure.h"
#include "net/security/credentials.h"
#include "net/wire/frame.h"
#include "rowfleet/fleet_config.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace rowfleet {

class Poller {
 public:
  Poller();
  ~Poller();

  // Waits until one of its calls has moved on. False if none has by the deadline.
  bool Poll(Time deadline);

  // The same, for a caller that has nothing else to do. Waking a thread takes as long as a near
  // server's answer does, so while waits are short it stays awake, and offers its core to others.
  bool PollEagerly(Time deadline);

  // Ends the present or the next Poll(). Any thread may call it.
  void Wake();

 private:
  friend class Call;
  friend class Listener;
  struct Queue;

  explicit Poller(std::unique_ptr<Queue> queue);

  std::unique_ptr<Queue> queue_;
  bool last_wait_was_short_ = false;
};

// A connection of its own to one server, dialled when a call needs it.
class Channel {
 public:
  // The poller outlives it.
  Channel(Poller& poller, Address address, Credentials credentials);

  // After a silence: TCP backs off, and would be slow to see that a cut link has healed.
  void DialAfresh() { channel_.reset(); }

  Poller& poller() const { return poller_; }
  const Address& address() const { return address_; }

 private:
  friend class Call;

  absl::Status Dial();

  Poller& poller_;
  Address address_;
  Credentials credentials_;
  std::shared_ptr<grpc::Channel> channel_;
  std::string target_;
  bool is_guess_ = false;  // The target is where the name used to lead.
};

// None of its methods waits, but briefly for the lookup of a host name. Destroying it cancels it.
class Call {
 public:
  Call(Channel& channel, const char* path);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // One write at a time. For these two, writable() is true. Only the end that dialled finishes.
  bool writable() const;
  void Write(OutFrame frame);
  void FinishWriting();

  // The next reply, if it has come. The one after it is not read before this one is taken.
  std::optional<InFrame> TakeReply();

  // The call's status, once it has ended and all its replies are taken.
  const std::optional<absl::Status>& outcome() const;

 private:
  friend class Listener;
  friend class Poller;
  struct State;

  explicit Call(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// Whether the error came from the connection, so that the same call may yet succeed.
bool IsOutage(const absl::Status& status);

}  // namespace rowfleet
