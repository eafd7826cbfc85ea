// Accepts gRPC streams on a Poller, so that one thread drives them together with those it dials.
#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "net/rpc/rpc_client.h"
#include "net/security/authenticator.h"

namespace rowfleet {

// Used by one thread at a time. Destroy the calls on its poller first.
class Listener {
 public:
  // `address` is an IP address. Port 0 takes a free one.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(Address address,
                                                         Authenticator authenticator);
  ~Listener();

  const Address& address() const;
  Poller& poller() { return *poller_; }

  // Returns the next call of `path` that the Authenticator admits, or null if none has arrived. Its
  // TakeReply() gives what the remote caller writes.
  std::unique_ptr<Call> Accept(std::string_view path);

 private:
  struct Serving;

  explicit Listener(Authenticator authenticator);

  void AwaitCall();

  const Authenticator authenticator_;
  std::unique_ptr<Poller> poller_;
  std::unique_ptr<Serving> serving_;
};

}  // namespace rowfleet
