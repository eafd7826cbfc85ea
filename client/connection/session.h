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

// Retries `attempt` until it returns something other than an outage, or `timeout` has passed. Logs
// the latest error now and then.
absl::Status AwaitFleet(const Address& first, Duration timeout,
                        const std::function<absl::Status(Time deadline)>& attempt);

// A client's membership of the fleet. Join() registers the client with the controller, which
// assigns its id and rank. Heartbeats then keep the session alive, from a thread and a connection
// of their own, so that neither a busy trainer nor bulk rows can delay them.
//
// Thread-safe. The identity never changes after Join(), and a session that has left or has been
// declared dead never becomes live again.
class Session {
 public:
  // Waits for the fleet to be up, and for a rank. `fleet` may come straight from an ip_config,
  // without the number of copies. The identity in `options` must already be filled in.
  static absl::StatusOr<std::unique_ptr<Session>> Join(const FleetConfig& fleet,
                                                       const Credentials& credentials,
                                                       const ClientOptions& options,
                                                       const v1::Join::JobAliases& aliases = {});
  ~Session() { Leave(); }

  // The controller's reply to the join, which holds this client's id, job, role and rank.
  const v1::SessionReply& welcome() const { return welcome_; }
  Generation generation() const { return Generation{welcome_.generation()}; }
  ClientId client() const { return ClientId{welcome_.client_id()}; }

  const FleetConfig& fleet() const { return resolver_.fleet(); }
  const Credentials& credentials() const { return resolver_.credentials(); }
  PrimaryResolver& resolver() const { return resolver_; }

  // Counts the pulls from shared memory, by table id. No server sees those pulls, so the heartbeats
  // report them.
  Meter& same_host_pulls() const { return same_host_pulls_; }

  // Returns an error once this client has left, or has learned that it was declared dead.
  absl::Status CheckLive() const;

  void Leave();

 private:
  Session(const FleetConfig& fleet, const Credentials& credentials);

  // Returns OK once the client is a member, and UNAVAILABLE while it waits for a rank.
  absl::Status AskToJoin(const v1::SessionRequest& join, Time deadline);
  void LearnPrimaries(const v1::SessionReply& reply);
  // Returns the pause before the next heartbeat.
  Duration SendHeartbeat();
  v1::SessionRequest MakeHeartbeatRequest();
  // Sends a heartbeat, or resumes the session if its stream was cut.
  absl::StatusOr<v1::SessionReply> Ping(Time deadline, const Event* abandon);
  absl::StatusOr<v1::SessionReply> Exchange(const v1::SessionRequest& request, Time deadline,
                                            const Event* abandon);

  mutable PrimaryResolver resolver_;
  mutable Meter same_host_pulls_;
  v1::SessionReply welcome_;  // Fixed once Join() returns.
  Event left_;
  Event declared_dead_;
  Mutex leave_mutex_;

  // Only the heartbeat thread uses these members while it runs. Join() uses them before it starts,
  // and Leave() after it has stopped.
  Poller poller_;
  std::vector<Channel> channels_;
  int controller_ = 0;  // The server that `call_` goes to.
  std::optional<Call> call_;
  bool expired_ = false;  // The fleet no longer knows this session.
  int failures_ = 0;
  std::optional<Periodic> heartbeat_;
};

}  // namespace rowfleet
