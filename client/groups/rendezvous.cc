#include "client/groups/rendezvous.h"

#include <unistd.h>

#include "base/interrupt.h"
#include "base/status.h"
#include "collective/group_info.h"
#include "net/host/host.h"
#include "net/security/certificates.h"

namespace rowfleet {
namespace {

// A node admits callers by the same rules as the servers. A trainer has no certificate that names
// its address, so it makes a self-signed one, which the controller passes to the other nodes.
absl::StatusOr<Authenticator> MakeNodeAuthenticator(const Session& session) {
  const Credentials& own = session.credentials();
  Authenticator authenticator{.token = own.token,
                              .insecure = session.welcome().insecure(),
                              .mutual_tls = session.welcome().mutual_tls()};
  if (own.tls == nullptr) return authenticator;
  RF_ASSIGN_OR_RETURN(Tls tls, MakeSelfSigned(collective::kNodeCertificateName));
  tls.authorities = own.tls->authorities;
  authenticator.tls = std::make_shared<Tls>(std::move(tls));
  return authenticator;
}

// Starts the node's listener, and records in `advertised` the address and certificate with which
// the other nodes are to dial it.
absl::StatusOr<std::unique_ptr<Listener>> Listen(const Session& session, const NodeOptions& node,
                                                 v1::GroupNode& advertised) {
  const FleetConfig& fleet = session.fleet();
  RF_ASSIGN_OR_RETURN(const Authenticator authenticator, MakeNodeAuthenticator(session));
  if (authenticator.tls != nullptr) advertised.set_certificate(authenticator.tls->certificate);
  Address address{"", 0};
  if (node.bind.empty()) {
    RF_ASSIGN_OR_RETURN(address.host, IpTowards(fleet));
  } else {
    RF_ASSIGN_OR_RETURN(address, Address::Parse(node.bind, 0));
    RF_ASSIGN_OR_RETURN(const std::vector<std::string> ips, Resolve(address.host));
    address.host = ips.front();
  }
  RF_ASSIGN_OR_RETURN(std::unique_ptr<Listener> listener, Listener::Start(address, authenticator));
  address = listener->address();
  if (!node.advertise.empty()) {
    RF_ASSIGN_OR_RETURN(address, Address::Parse(node.advertise, address.port));
  } else if (address.host == "0.0.0.0" || address.host == "::") {
    RF_ASSIGN_OR_RETURN(address.host, IpTowards(fleet));
  }
  advertised.set_address(address.ToString());
  return listener;
}

absl::StatusOr<v1::Lineup> AwaitLineup(ControlClient& control, Rendezvous& rendezvous) {
  constexpr Duration kPoll = std::chrono::seconds(2);
  v1::MeetRequest& request = rendezvous.request;
  const Time began = Clock::now();
  const Time deadline = After(rendezvous.join_timeout);
  while (true) {
    const Time now = Clock::now();
    const auto waited = std::chrono::floor<Duration>(now - began);
    request.set_waited_ms(std::min<int64_t>(waited.count(), UINT32_MAX));
    request.set_wait_ms(
        std::clamp(std::chrono::ceil<Duration>(deadline - now), Duration(0), kPoll).count());
    RF_ASSIGN_OR_RETURN(v1::MeetReply reply, control.Meet(request));
    if (reply.has_lineup()) return std::move(*reply.mutable_lineup());
    if (Clock::now() >= deadline) {
      const std::string message =
          Cat("no group after ", FormatDuration(rendezvous.join_timeout), ": ", reply.waiting());
      return request.has_transfer() ? NotFound(message) : DeadlineExceeded(message);
    }
    if (rendezvous.between_polls)
      RF_RETURN_IF_ERROR(rendezvous.between_polls(request, reply.waiting()));
  }
}

// Takes the node out of matchmaking. The controller needs a moment to notice a cancelled call, and
// might put the node in a group meanwhile. If it already has, the reply holds that group.
absl::StatusOr<v1::MeetReply> Withdraw(ControlClient& control, v1::MeetRequest request) {
  const Interruptible brief([until = After(Duration(500))] { return Clock::now() > until; });
  request.set_withdraw(true);
  return control.Meet(request);
}

}  // namespace

absl::Status CheckNodeOptions(const NodeOptions& node) {
  if (node.silence_timeout <= Duration(0))
    return InvalidArgument("every timeout must be above zero");
  if (!node.listen && !(node.bind.empty() && node.advertise.empty())) {
    return InvalidArgument("a node that does not listen has no address to bind or advertise");
  }
  if (!node.bind.empty()) RF_RETURN_IF_ERROR(Annotate(Address::Parse(node.bind).status(), "bind"));
  if (node.advertise.empty()) return absl::OkStatus();
  return Annotate(Address::Parse(node.advertise).status(), "advertise");
}

absl::StatusOr<std::unique_ptr<collective::Communicator>> Meet(ClientCore& client,
                                                               Rendezvous rendezvous) {
  const ClientOptions& options = client.options();
  const Session& session = client.session();
  if (std::min(rendezvous.join_timeout, rendezvous.round_timeout) <= Duration(0)) {
    return InvalidArgument("every timeout must be above zero");
  }
  v1::GroupNode& node = *rendezvous.request.mutable_node();
  node.set_ticket(RandomId());
  node.set_client_id(Raw(session.client()));
  node.set_label(Cat("pid ", getpid(), " on ", HostName()));
  node.set_bandwidth(rendezvous.node.bandwidth);
  node.set_chunk_bytes(options.chunk_bytes);
  RF_RETURN_IF_ERROR(collective::CheckMeetRequest(rendezvous.request));
  std::unique_ptr<Listener> listener;
  if (rendezvous.node.listen) {
    RF_ASSIGN_OR_RETURN(listener, Listen(session, rendezvous.node, node));
  }
  absl::StatusOr<v1::Lineup> proto = AwaitLineup(client.control(), rendezvous);
  const absl::Status failure = proto.status();
  if (absl::IsCancelled(failure)) {
    const absl::StatusOr<v1::MeetReply> late = Withdraw(client.control(), rendezvous.request);
    if (late.ok() && late->has_lineup()) proto = late->lineup();
  }
  if (!proto.ok()) return failure;
  collective::GroupInfo group(*std::move(proto));
  const int self = group.NodeWithTicket(node.ticket());
  if (self == collective::kNoNode) return Internal("the fleet's lineup lacks this node");
  auto communicator = std::make_unique<collective::Communicator>(
      std::move(group), self, std::move(listener),
      collective::FleetAccess{session.resolver(), session.generation(), session.credentials(),
                              options.outage_timeout, options.timeout},
      collective::Communicator::Options{
          Cat("the group ", Quote(rendezvous.request.name())),
          std::min(rendezvous.round_timeout, kLongestWait), rendezvous.node.silence_timeout,
          options.same_host,
          /*expects_immediate_round=*/!rendezvous.request.has_fixed()});
  if (failure.ok()) return communicator;
  communicator->Abandon("was interrupted");
  return failure;
}

absl::Status AwaitCommunicator(collective::Communicator& communicator, const Event& event) {
  absl::Status interruption;
  while (!event.WaitUntil(Interruptible::NextCheck())) {
    interruption = Interruptible::Check();
    if (!interruption.ok()) communicator.Abandon("was interrupted");
  }
  return interruption;
}

void PostRound(collective::Communicator& communicator, const collective::CallArgs& args,
               std::vector<TensorView> inputs, std::vector<MutableTensorView> outputs,
               collective::DoneCallback done) {
  const collective::GroupInfo& group = communicator.group();
  communicator.Post(MakeCall(args, group.PeersOf(communicator.self()), std::ssize(group.peers()),
                             std::move(inputs), std::move(outputs)),
                    std::move(done));
}

absl::Status RunRound(collective::Communicator& communicator, const collective::CallArgs& args,
                      std::vector<TensorView> inputs, std::vector<MutableTensorView> outputs) {
  const auto task = std::make_shared<AsyncTask>();
  PostRound(communicator, args, std::move(inputs), std::move(outputs),
            [task](const absl::Status& status) {
              task->status = status;
              task->done.Set();
            });
  RF_RETURN_IF_ERROR(AwaitCommunicator(communicator, task->done));
  return task->status;
}

std::vector<TensorView> ReadOnly(const std::vector<MutableTensorView>& views) {
  std::vector<TensorView> read_only(views.size());
  std::ranges::transform(views, read_only.begin(), collective::ReadOnly);
  return read_only;
}

}  // namespace rowfleet
