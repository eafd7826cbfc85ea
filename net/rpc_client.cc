#include "net/rpc_client.h"

#include <grpcpp/alarm.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <thread>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "net/grpc_bridge.h"
#include "net/host.h"

namespace rowfleet {
namespace {

gpr_timespec ToTimespec(Time deadline) {
  const auto wait = std::chrono::ceil<std::chrono::microseconds>(deadline - Clock::now());
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros(std::max<int64_t>(wait.count(), 0), GPR_TIMESPAN));
}

// Names go to the system's resolver, as a server's own does. gRPC's knows only /etc/hosts and DNS,
// and so can disagree with it.
absl::StatusOr<std::string> TargetOf(const Address& address) {
  RF_ASSIGN_OR_RETURN(const std::vector<std::string> ips, Resolve(address.host));
  const auto is_v4 = [](const std::string& ip) { return ip.find(':') == std::string::npos; };
  const bool all_v4 = std::ranges::all_of(ips, is_v4);
  std::string list;
  for (const std::string& ip : ips) {
    const Address one{!all_v4 && is_v4(ip) ? "::ffff:" + ip : ip, address.port};
    list += Cat(list.empty() ? "" : ",", absl::StrReplaceAll(one.ToString(), {{"%", "%25"}}));
  }
  return Cat(all_v4 ? "ipv4:" : "ipv6:", list);
}

// gRPC's own words for a failed dial are a line of internals, with the system's reason at the end.
absl::Status Tidy(const absl::Status& status) {
  const std::string message = MessageOf(status);
  const size_t reason = message.rfind(": ");
  if (!message.starts_with("failed to connect") || reason == std::string::npos) return status;
  return {status.code(), message.substr(reason + 2)};
}

}  // namespace

// Each operation in flight holds a reference, so the state outlives a Call that is dropped early.
struct Call::State : std::enable_shared_from_this<State> {
  struct Operation {
    void (State::*on_done)(bool ok);
    std::shared_ptr<State> holder = nullptr;
  };

  static void Complete(void* tag, bool ok) {
    auto* operation = static_cast<Operation*>(tag);
    const std::shared_ptr<State> state = std::move(operation->holder);
    if (!state->dropped) (*state.*operation->on_done)(ok);
  }

  void* Begin(Operation& operation) {
    operation.holder = shared_from_this();
    return &operation;
  }

  // A write that fails needs no handling: the read fails too, and brings the status.
  void OnWritten(bool ok) { writable = ok && !writing_finished; }

  void OnRead(bool ok) {
    has_reply = ok;
    if (ok) return;
    writing_finished = true;
    writable = false;
    stream->Finish(&status, Begin(finish));
  }

  void OnFinished(bool /*ok*/) { outcome = Tidy(FromGrpc(status)); }

  std::shared_ptr<grpc::Channel> channel;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  Operation write{&State::OnWritten};
  Operation read{&State::OnRead};
  Operation finish{&State::OnFinished};
  std::optional<grpc::Alarm> failure;  // In place of the stream, if there was nothing to dial.
  grpc::ByteBuffer reply;
  grpc::Status status;
  bool writable = false;
  bool writing_finished = false;
  bool has_reply = false;
  bool dropped = false;
  std::optional<absl::Status> outcome;
};

Poller::Poller() : queue_(std::make_unique<grpc::CompletionQueue>()) { ExpectLargeAllocations(); }

Poller::~Poller() {
  queue_->Shutdown();
  const auto drain = [](grpc::CompletionQueue& queue, Time deadline) {
    void* tag = nullptr;
    bool ok = false;
    while (true) {
      const auto next = queue.AsyncNext(&tag, &ok, ToTimespec(deadline));
      if (next != grpc::CompletionQueue::GOT_EVENT) return next == grpc::CompletionQueue::SHUTDOWN;
      Call::State::Complete(tag, ok);
    }
  };
  if (drain(*queue_, After(Duration(200)))) return;
  // A cancelled write that a stalled server will not take ends only when keepalive gives up.
  std::thread([drain, queue = std::move(queue_)] { drain(*queue, After(kLongestWait)); }).detach();
}

bool Poller::Poll(Time deadline) {
  void* tag = nullptr;
  bool ok = false;
  if (queue_->AsyncNext(&tag, &ok, ToTimespec(deadline)) != grpc::CompletionQueue::GOT_EVENT) {
    return false;
  }
  Call::State::Complete(tag, ok);
  return true;
}

Channel::Channel(Poller& poller, Address address, std::string token)
    : poller_(poller), address_(std::move(address)), token_(std::move(token)) {}

absl::Status Channel::Dial() {
  // A channel that has failed backs off, and would be slow to see that the server is back.
  if (channel_ && channel_->GetState(false) != GRPC_CHANNEL_TRANSIENT_FAILURE)
    return absl::OkStatus();
  RF_ASSIGN_OR_RETURN(const std::string target, TargetOf(address_));
  grpc::ChannelArguments arguments;
  for (const auto& [key, value] : kTransportArguments) arguments.SetInt(key, value);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  channel_ = grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments);
  return absl::OkStatus();
}

Call::Call(Channel& channel, const char* path) : state_(std::make_shared<State>()) {
  State& state = *state_;
  if (const absl::Status dialled = channel.Dial(); !dialled.ok()) {
    // The name may yet appear, as a container's does. The alarm wakes whoever polls for this call.
    state.status = ToGrpc(Unavailable(dialled.message()));
    state.failure.emplace().Set(channel.poller_.queue_.get(), ToTimespec(Clock::now()),
                                state.Begin(state.finish));
    return;
  }
  state.channel = channel.channel_;
  if (!channel.token_.empty()) {
    state.context.AddMetadata(kAuthorizationKey, Cat(kBearerPrefix, channel.token_));
  }
  state.stream = grpc::GenericStub(state.channel)
                     .PrepareCall(&state.context, path, channel.poller_.queue_.get());
  state.stream->StartCall(state.Begin(state.write));
  state.stream->Read(&state.reply, state.Begin(state.read));
}

Call::~Call() {
  state_->dropped = true;
  if (!state_->outcome) state_->context.TryCancel();
}

bool Call::writable() const { return state_->writable; }

void Call::Write(OutFrame frame) {
  state_->writable = false;
  state_->stream->Write(ToByteBuffer(std::move(frame)), state_->Begin(state_->write));
}

void Call::FinishWriting() {
  state_->writable = false;
  state_->writing_finished = true;
  state_->stream->WritesDone(state_->Begin(state_->write));
}

std::optional<InFrame> Call::TakeReply() {
  State& state = *state_;
  if (!std::exchange(state.has_reply, false)) return std::nullopt;
  InFrame frame = ToInFrame(state.reply);
  state.reply.Clear();
  state.stream->Read(&state.reply, state.Begin(state.read));
  return frame;
}

const std::optional<absl::Status>& Call::outcome() const { return state_->outcome; }

bool IsOutage(const absl::Status& status) {
  // gRPC reports a connection that breaks under a call in all of these ways.
  return absl::IsUnavailable(status) || absl::IsCancelled(status) || absl::IsUnknown(status) ||
         absl::IsInternal(status);
}

bool IsRefusal(const absl::Status& status) {
  return absl::IsUnavailable(status) &&
         MessageOf(status).find("Connection refused") != std::string::npos;
}

}  // namespace rowfleet
