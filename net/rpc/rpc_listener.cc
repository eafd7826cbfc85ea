#include "net/rpc/rpc_listener.h"

#include <thread>

#include "base/status.h"
#include "net/rpc/call_state.h"
#include "net/rpc/force_close.h"
#include "net/rpc/grpc_serving.h"

namespace rowfleet {

struct Listener::Serving {
  grpc::AsyncGenericService service;
  grpc::ServerCompletionQueue* events = nullptr;  // The poller's.
  std::unique_ptr<grpc::Server> server;
  std::shared_ptr<Call::State> next;
};

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(Address address,
                                                          Authenticator authenticator) {
  // gRPC does not say why it cannot listen. This also keeps the port until it does.
  RF_ASSIGN_OR_RETURN(const UniqueFd reservation, BindTcp(address));
  address.port = PortOf(reservation);
  std::unique_ptr<Listener> listener(new Listener(address, std::move(authenticator)));
  if (listener->serving_->server == nullptr) {
    return Unavailable("cannot listen on ", address.ToString());
  }
  listener->AwaitCall();
  return listener;
}

Listener::Listener(Address address, Authenticator authenticator)
    : address_(std::move(address)),
      authenticator_(std::move(authenticator)),
      serving_(std::make_unique<Serving>()) {
  grpc::ServerBuilder builder;
  ConfigureServer(builder, std::chrono::minutes(1));
  builder.AddListeningPort(address_.ToString(), CredentialsOf(authenticator_));
  builder.RegisterAsyncGenericService(&serving_->service);
  std::unique_ptr<grpc::ServerCompletionQueue> events = builder.AddCompletionQueue();
  serving_->events = events.get();
  poller_.reset(new Poller(std::make_unique<Poller::Queue>(std::move(events))));
  serving_->server = builder.BuildAndStart();
}

Listener::~Listener() {
  if (serving_->server == nullptr) return;
  Event stopped;
  std::thread stopper([&] {
    serving_->server->Shutdown(gpr_inf_past(GPR_CLOCK_REALTIME));
    stopped.Set();
    poller_->Wake();
  });
  // The shutdown waits for every call to be let go of, which happens only as the poller is drained.
  // A last arrival uses the server when it is polled.
  while (true) {
    if (serving_->next != nullptr && serving_->next->accepted->arrived) serving_->next.reset();
    if (serving_->next == nullptr && stopped.IsSet()) break;
    // gRPC does not close a connection in the middle of a write to a stalled caller.
    if (!poller_->Poll(After(Duration(50)))) ForceCloseAccepted(address_);
  }
  stopper.join();
  serving_->server.reset();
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
  state->writable = true;
  state->ReadNext();
  return std::unique_ptr<Call>(new Call(std::move(state)));
}

}  // namespace rowfleet
