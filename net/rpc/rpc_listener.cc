#include "net/rpc/rpc_listener.h"

#include "base/status.h"
#include "net/rpc/admission.h"
#include "net/rpc/call_state.h"
#include "net/rpc/grpc_server.h"

namespace rowfleet {

struct Listener::Serving {
  grpc::AsyncGenericService service;
  grpc::ServerCompletionQueue* events = nullptr;  // The poller's.
  std::optional<GrpcServer> server;
  std::shared_ptr<Call::State> next;
};

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(Address address,
                                                          Authenticator authenticator) {
  std::unique_ptr<Listener> listener(new Listener(std::move(authenticator)));
  Serving& serving = *listener->serving_;
  const auto add_service = [&](grpc::ServerBuilder& builder) {
    builder.RegisterAsyncGenericService(&serving.service);
    std::unique_ptr<grpc::ServerCompletionQueue> events = builder.AddCompletionQueue();
    serving.events = events.get();
    listener->poller_.reset(new Poller(std::make_unique<Poller::Queue>(std::move(events))));
  };
  RF_ASSIGN_OR_RETURN(
      serving.server,
      GrpcServer::Start({std::move(address)}, listener->authenticator_, std::chrono::minutes(1),
                        Reserve().descriptors, add_service));
  RF_RETURN_IF_ERROR(serving.server->Open());
  listener->AwaitCall();
  return listener;
}

Listener::Listener(Authenticator authenticator)
    : authenticator_(std::move(authenticator)), serving_(std::make_unique<Serving>()) {}

Listener::~Listener() {
  using Stopping = GrpcServer::Stopping;
  if (!serving_->server) return;
  // The shutdown waits for every call to be released, which happens only as the poller is drained.
  // A last arrival uses the server when it is polled.
  const auto drain = [this](const Event& stopped) {
    if (serving_->next != nullptr && serving_->next->accepted->arrived) serving_->next.reset();
    if (serving_->next == nullptr && stopped.IsSet()) return Stopping::kDone;
    return poller_->Poll(After(Duration(50))) ? Stopping::kMoving : Stopping::kStalled;
  };
  serving_->server->Stop(Duration(0), drain, [this] { poller_->Wake(); });
}

const Address& Listener::address() const {
  return serving_->server->acceptor().addresses().front();
}

void Listener::AwaitCall() {
  Call::State& state = *(serving_->next = std::make_shared<Call::State>());
  Call::State::Accepted& own = state.accepted.emplace();
  serving_->service.RequestCall(&own.context, &own.stream, serving_->events, serving_->events,
                                state.Begin(state.arrival));
}

std::unique_ptr<Call> Listener::Accept(std::string_view path) {
  if (!serving_->next->accepted->arrived.value_or(false)) return nullptr;
  std::shared_ptr<Call::State> state = std::move(serving_->next);
  AwaitCall();
  Call::State::Accepted& own = *state->accepted;
  absl::Status refusal = Admit(authenticator_, own.context);
  if (own.context.method() != path) {
    refusal.Update(absl::UnimplementedError("this is a member of a group, and not a server"));
  }
  if (!refusal.ok()) {
    own.stream.Finish(ToGrpc(refusal), state->Begin(state->finish));
    return nullptr;
  }
  own.connection = serving_->server->acceptor().Find(own.context.peer());
  state->writable = true;
  state->ReadNext();
  return std::unique_ptr<Call>(new Call(*poller_, std::move(state)));
}

}  // namespace rowfleet
