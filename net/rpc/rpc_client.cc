#include "net/rpc/rpc_client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <thread>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/thread.h"
#include "net/host/dns_cache.h"
#include "net/host/host.h"
#include "net/rpc/call_state.h"
#include "net/rpc/stalled_connections.h"

namespace rowfleet {
namespace {

// Names go to the system's resolver, as a server's own does. gRPC's knows only /etc/hosts and DNS,
// and so can disagree with it.
DnsCache::Answer LookUp(const std::string& host) {
  static auto& names = *new DnsCache(Resolve, std::chrono::seconds(6), Duration(50));
  return IsIpAddress(host) ? DnsCache::Answer{Resolve(host)} : names.Find(host);
}

std::string TargetOf(const std::vector<std::string>& ips, int port) {
  const auto is_v4 = [](const std::string& ip) { return ip.find(':') == std::string::npos; };
  const bool all_v4 = std::ranges::all_of(ips, is_v4);
  std::string list;
  for (const std::string& ip : ips) {
    const Address one{!all_v4 && is_v4(ip) ? "::ffff:" + ip : ip, port};
    list += Cat(list.empty() ? "" : ",", absl::StrReplaceAll(one.ToString(), {{"%", "%25"}}));
  }
  return Cat(all_v4 ? "ipv4:" : "ipv6:", list);
}

}  // namespace

void Call::State::ReadNext() {
  if (dialled) {
    dialled->stream->Read(&reply, Begin(read));
  } else {
    accepted->stream.Read(&reply, Begin(read));
  }
}

void Call::State::OnRead(bool ok) {
  has_reply = ok;
  if (ok) return;
  writing_finished = true;
  writable = false;
  if (dialled) {
    dialled->stream->Finish(&status, Begin(finish));
  } else {
    outcome = Unavailable("the caller is gone");
  }
}

void Call::State::OnFinished(bool /*ok*/) {
  outcome = ExplainDialFailure(FromGrpc(status), dialled_with_tls);
  if (absl::IsUnimplemented(*outcome) && outcome->message().empty()) {  // gRPC's own answer.
    outcome = absl::UnimplementedError(
        "the server does not have this method; it may be of an older release, or no Rowfleet "
        "server");
  }
  // An older server's answer when it cannot start a thread. Even its own work is refused, so this
  // is an outage.
  if (absl::IsResourceExhausted(*outcome) && outcome->message() == "Server Threadpool Exhausted") {
    outcome = Unavailable("the server cannot start a thread; see its ulimit -u, ulimit -v and",
                          " pids.max");
  }
}

grpc::CompletionQueue::NextStatus Poller::Queue::Next(Time deadline) {
  void* tag = nullptr;
  bool ok = false;
  const auto next = events->AsyncNext(&tag, &ok, ToTimespec(deadline));
  if (next != grpc::CompletionQueue::GOT_EVENT) return next;
  if (tag == this) {
    MutexLock lock(mutex);
    wake_up.reset();
  } else {
    Call::State::Complete(tag, ok);
  }
  return next;
}

Poller::Poller() : Poller(std::make_unique<Queue>(std::make_unique<grpc::CompletionQueue>())) {}

Poller::Poller(std::unique_ptr<Queue> queue) : queue_(std::move(queue)) {
  ExpectLargeAllocations();
}

Poller::~Poller() {
  queue_->events->Shutdown();
  const auto drain = [](Queue& queue, Time deadline) {
    while (true) {
      const auto next = queue.Next(deadline);
      if (next != grpc::CompletionQueue::GOT_EVENT) return next == grpc::CompletionQueue::SHUTDOWN;
    }
  };
  if (drain(*queue_, After(Duration(200)))) return;
  // A cancelled write that a stalled server will not take ends only when keepalive gives up.
  const auto finish = [drain, queue = std::shared_ptr(std::move(queue_))] {
    drain(*queue, After(kLongestWait));
  };
  if (absl::StatusOr<std::thread> thread = StartThread("closing a connection", finish);
      thread.ok()) {
    thread->detach();
  } else {
    finish();
  }
}

bool Poller::Poll(Time deadline) {
  return queue_->Next(deadline) == grpc::CompletionQueue::GOT_EVENT;
}

bool Poller::PollEagerly(Time deadline) {
  constexpr std::chrono::microseconds kShortWait(500);
  if (Poll({})) return true;
  const Time soon = Clock::now() + kShortWait;
  while (last_wait_was_short_ && Clock::now() < std::min(soon, deadline)) {
    std::this_thread::yield();
    if (Poll({})) return true;
  }
  const bool has_moved = Poll(deadline);
  last_wait_was_short_ = Clock::now() < soon;
  return has_moved;
}

void Poller::Wake() {
  Queue& queue = *queue_;
  MutexLock lock(queue.mutex);
  if (!queue.wake_up) queue.wake_up.emplace().Set(queue.events.get(), ToTimespec({}), &queue);
}

Channel::Channel(Poller& poller, Address address, Credentials credentials)
    : poller_(poller), address_(std::move(address)), credentials_(std::move(credentials)) {}

absl::Status Channel::Dial() {
  // A channel that has failed backs off, and would be slow to see that the server is back. One
  // that has gone idle would dial the old address, where another server may be by now.
  const grpc_connectivity_state state = channel_ ? channel_->GetState(false) : GRPC_CHANNEL_IDLE;
  const bool is_open = state == GRPC_CHANNEL_READY || state == GRPC_CHANNEL_CONNECTING;
  if (is_open && !target_may_be_stale_) return absl::OkStatus();
  const DnsCache::Answer answer = LookUp(address_.host);
  RF_RETURN_IF_ERROR(answer.ips.status());
  target_may_be_stale_ = answer.is_stand_in;
  const std::string last = std::exchange(target_, TargetOf(*answer.ips, address_.port));
  if (is_open && target_ == last) return absl::OkStatus();
  grpc::ChannelArguments arguments;
  for (const auto& [key, value] : kTransportArguments) arguments.SetInt(key, value);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  const Tls* const tls = credentials_.tls.get();
  if (tls != nullptr) arguments.SetSslTargetNameOverride(tls->NameAt(address_));
  channel_ = grpc::CreateCustomChannel(
      target_,
      tls == nullptr ? grpc::InsecureChannelCredentials()
                     : grpc::SslCredentials({tls->authorities, tls->key, tls->certificate}),
      arguments);
  return absl::OkStatus();
}

Call::Call(Channel& channel, const char* path)
    : poller_(channel.poller_), state_(std::make_shared<State>()) {
  State& state = *state_;
  State::Dialled& own = state.dialled.emplace();
  grpc::CompletionQueue* const events = channel.poller_.queue_->events.get();
  if (const absl::Status dialled = channel.Dial(); !dialled.ok()) {
    // The name may yet appear, as a container's does. The alarm wakes whoever polls for this call.
    state.status = ToGrpc(Unavailable(dialled.message()));
    own.failure.emplace().Set(events, ToTimespec({}), state.Begin(state.finish));
    return;
  }
  own.channel = channel.channel_;
  state.dialled_with_tls = channel.credentials_.tls != nullptr;
  if (const std::string& token = channel.credentials_.token; !token.empty()) {
    own.context.AddMetadata(kAuthorizationKey, Cat(kBearerPrefix, token));
  }
  own.stream = grpc::GenericStub(own.channel).PrepareCall(&own.context, path, events);
  own.stream->StartCall(state.Begin(state.write));
  state.ReadNext();
}

Call::~Call() {
  state_->dropped = true;
  if (state_->accepted) {
    state_->accepted->context.TryCancel();
  } else if (!state_->outcome) {
    state_->dialled->context.TryCancel();
  }
  if (loan_.expired()) return;
  const std::string peer =
      state_->accepted ? state_->accepted->context.peer() : state_->dialled->context.peer();
  state_.reset();  // gRPC keeps what it has yet to write for as long as the call exists.
  while (!AwaitLoan()) CutStalledConnections(peer);
}

std::shared_ptr<const void> Call::Loan() {
  std::shared_ptr<const void> loan = loan_.lock();
  if (loan == nullptr) loan_ = loan = std::make_shared<bool>();
  return loan;
}

bool Call::AwaitLoan() {
  if (loan_.expired()) return true;
  for (const Time deadline = After(Duration(50)); !loan_.expired() && Clock::now() < deadline;)
    poller_.Poll(After(Duration(1)));
  poller_.Wake();  // Other calls may have moved on meanwhile, and their owner has not been told.
  return loan_.expired();
}

bool Call::writable() const { return state_->writable; }

void Call::Write(OutFrame frame) {
  State& state = *state_;
  const grpc::ByteBuffer bytes = ToByteBuffer(std::move(frame));
  state.writable = false;
  if (state.dialled) {
    state.dialled->stream->Write(bytes, state.Begin(state.write));
  } else {
    state.accepted->stream.Write(bytes, state.Begin(state.write));
  }
}

void Call::FinishWriting() {
  state_->writable = false;
  state_->writing_finished = true;
  state_->dialled->stream->WritesDone(state_->Begin(state_->write));
}

std::optional<InFrame> Call::TakeReply() {
  State& state = *state_;
  if (!std::exchange(state.has_reply, false)) return std::nullopt;
  InFrame frame = ToInFrame(state.reply);
  state.reply.Clear();
  state.ReadNext();
  return frame;
}

const std::optional<absl::Status>& Call::outcome() const { return state_->outcome; }

bool IsOutage(const absl::Status& status) {
  // gRPC reports a connection that breaks under a call in all of these ways.
  return absl::IsUnavailable(status) || absl::IsCancelled(status) || absl::IsUnknown(status) ||
         absl::IsInternal(status);
}

}  // namespace rowfleet
