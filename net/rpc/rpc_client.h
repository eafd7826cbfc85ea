// The client side of gRPC, as raw streams. A Channel is a connection, a Call is a stream on it, and
// a Poller drives the calls of all its channels. It does so on the caller's own thread, so one
// thread talks to all servers at once and no reply is handed from thread to thread. typed_call.h
// adds protobuf messages on top.
//
// Threads: a Poller, with its channels and calls, is used by one thread at a time. Only
// Poller::Wake() may be called from another.
//
// Invariants: a call makes progress only while its Poller is polled, and has at most one write and
// one read in flight. A Poller must outlive its channels and calls.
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

  // Poll() for a caller that has nothing else to do. Waking a thread takes as long as a near
  // server's answer does, so while waits are short this spins, yielding its core to other threads.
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
  // `poller` must outlive this object.
  Channel(Poller& poller, Address address, Credentials credentials);

  // Makes the next call open a new connection. Use it after a silence: TCP backs off, and would be
  // slow to see that a cut link has healed.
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
  bool target_may_be_stale_ = false;  // `target_` comes from an earlier DNS lookup.
};

// One bidirectional stream. No method waits, except briefly for the lookup of a host name, and for
// a loan. The destructor cancels the call.
class Call {
 public:
  Call(Channel& channel, const char* path);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // Write() and FinishWriting() require writable(), so there is one write at a time. Only the end
  // that dialled may call FinishWriting().
  bool writable() const;
  void Write(OutFrame frame);
  void FinishWriting();

  // The owner to give a frame whose tail lies in the caller's own memory. That memory is lent until
  // the write has ended, or until the destructor has returned, which waits to get it back.
  std::shared_ptr<const void> Loan();

  // Polls briefly for the end of a write that has a loan. False if the loan is still out.
  bool AwaitLoan();

  // The next reply, if it has come. The one after it is not read before this one is taken.
  std::optional<InFrame> TakeReply();

  // The call's status, once it has ended and all its replies are taken.
  const std::optional<absl::Status>& outcome() const;

 private:
  friend class Listener;
  friend class Poller;
  struct State;

  Call(Poller& poller, std::shared_ptr<State> state) : poller_(poller), state_(std::move(state)) {}

  Poller& poller_;
  std::shared_ptr<State> state_;
  std::weak_ptr<const void> loan_;
};

// Whether the error came from the connection, so that the same call may yet succeed.
bool IsOutage(const absl::Status& status);

}  // namespace rowfleet
