#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/ids.h"
#include "base/periodic.h"
#include "net/discovery/primary_resolver.h"
#include "net/rpc/rpc_client.h"
#include "net/wire/traffic_meter.h"
#include "rowfleet/client_options.h"
#include "rowfleet/v1/control.pb.h"

namespace rowfleet {

// Calls `attempt` until it gives something other than an outage, with a log line now and then.
absl::Status AwaitFleet(const Address& first, Duration timeout,
                        const std::function<absl::Status(Time deadline)>& attempt);

// A client's membership, kept alive by heartbeats from a thread and a connection of its own, so
// that neither a busy trainer nor bulk rows can delay them. Thread-safe.
class Session {
 public:
  // Waits for the fleet, and for a rank. `fleet` may be its ip_config, without the copies.
  // `options` has its identity filled in.
  static absl::StatusOr<std::unique_ptr<Session>> Join(const FleetConfig& fleet,
                                                       const Credentials& credentials,
                                                       const ClientOptions& options);
  ~Session() { Leave(); }

  const v1::SessionReply& welcome() const { return welcome_; }
  Generation generation() const { return Generation{welcome_.generation()}; }
  ClientId client() const { return ClientId{welcome_.client_id()}; }

  const FleetConfig& fleet() const { return resolver_.fleet(); }
  const Credentials& credentials() const { return resolver_.credentials(); }
  PrimaryResolver& resolver() const { return resolver_; }

  // By table id. No server sees these, so the heartbeats tell of them.
  Meter& same_host_pulls() const { return same_host_pulls_; }

  // An error once this client has left, or knows that it has been declared dead.
  absl::Status CheckLive() const;

  void Leave();

 private:
  Session(const FleetConfig& fleet, const Credentials& credentials);

  // OK once it is a member, and UNAVAILABLE while it waits to be.
  absl::Status AskToJoin(const v1::SessionRequest& join, Time deadline);
  void LearnPrimaries(const v1::SessionReply& reply);
  Duration SendHeartbeat();
  v1::SessionRequest MakeHeartbeatRequest();
  // A heartbeat, or a resume if the stream was cut.
  absl::StatusOr<v1::SessionReply> Ping(Time deadline, const Event* abandon);
  absl::StatusOr<v1::SessionReply> Exchange(const v1::SessionRequest& request, Time deadline,
                                            const Event* abandon);

  mutable PrimaryResolver resolver_;
  mutable Meter same_host_pulls_;
  v1::SessionReply welcome_;  // Fixed once Join() returns.
  Event left_;
  Event declared_dead_;
  Mutex leave_mutex_;

  // For the heartbeat thread while it runs.
  Poller poller_;
  std::vector<Channel> channels_;
  int controller_ = 0;  // The server of the call.
  std::optional<Call> call_;
  bool expired_ = false;  // The fleet no longer knows this session.
  int failures_ = 0;
  std::optional<Periodic> heartbeat_;
};

}  // namespace rowfleet
