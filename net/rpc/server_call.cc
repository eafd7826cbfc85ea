#include "net/rpc/server_call.h"

#include "base/status.h"
#include "base/thread.h"
#include "net/rpc/grpc_server.h"

namespace rowfleet {

void ServerCall::Expect(Host& host) {
  ++host.calls;
  const std::shared_ptr<ServerCall> call(new ServerCall(host), [&host](ServerCall* ended) {
    delete ended;
    --host.calls;
  });
  call->context_.AsyncNotifyWhenDone(call->Begin(call->done_));
  host.service.RequestCall(&call->context_, &call->stream_, host.events.get(), host.events.get(),
                           call->Begin(call->arrival_));
}

void* ServerCall::Begin(Operation& operation) {
  operation.holder = shared_from_this();
  operation.call.store(this, std::memory_order_release);
  return &operation;
}

void ServerCall::Complete(void* tag, bool ok) {
  if (tag == nullptr) return;
  Operation& operation = *static_cast<Operation*>(tag);
  ServerCall& call = *operation.call.load(std::memory_order_acquire);
  const std::shared_ptr<ServerCall> holder = std::move(operation.holder);
  (call.*operation.on_done)(ok);
}

void ServerCall::OnArrived(bool ok) {
  if (!ok) return done_.holder.reset();  // gRPC never reports the end of a call that did not begin.
  Schedule(WorkKind::kShort);
  Expect(host_);
}

void ServerCall::OnRead(bool ok) {
  MutexLock lock(mutex_);
  if (ok) received_ = ToInFrame(incoming_);
  incoming_.Clear();
  is_reading_ = false;
  has_read_all_ = !ok;
  ResumeIfDue();
}

void ServerCall::OnWritten(bool ok) {
  std::optional<OutFrame> next;
  std::optional<absl::Status> status;
  {
    MutexLock lock(mutex_);
    write_failed_ |= !ok;
    if (write_failed_) unsent_.clear();
    if (unsent_.empty()) {
      is_writing_ = false;
      status.swap(last_status_);
    } else {
      next = std::move(unsent_.front());
      unsent_.pop_front();
    }
    ResumeIfDue();
  }
  if (next) stream_.Write(ToByteBuffer(*std::move(next)), Begin(write_));
  if (status) stream_.Finish(ToGrpc(*status), Begin(finish_));
}

// It comes when the caller has gone, or else only after the reactor has.
void ServerCall::OnDone(bool /*ok*/) {
  cancelled_ = true;
  MutexLock lock(mutex_);
  ResumeIfDue();
}

void ServerCall::Wake() {
  MutexLock lock(mutex_);
  woken_ = true;
  ResumeIfDue();
}

bool ServerCall::IsReadable() const { return received_ || has_read_all_ || cancelled_; }

void ServerCall::ResumeIfDue() {
  changed_.NotifyAll();
  if (awaited_ && (woken_ || cancelled_ || (awaited_->readable && IsReadable()) ||
                   (awaited_->writable && !is_writing_))) {
    awaited_.reset();
    Schedule(route_->kind);
  }
}

void ServerCall::Schedule(WorkKind kind) {
  kind_ = kind;
  host_.scheduler->Submit(kind, [self = shared_from_this()] { self->Run(); });
}

void ServerCall::Run() {
  if (timer_ != Time::max()) host_.scheduler->CancelWake(std::exchange(timer_, Time::max()), this);
  const bool is_last_chance = cancelled_;
  Await await;
  absl::Status status = CatchExceptions([&] {
    RF_ASSIGN_OR_RETURN(await, route_ == nullptr ? Open() : React());
    return absl::OkStatus();
  });
  if (is_last_chance && !await.ends) status.Update(absl::CancelledError("the caller is gone"));
  if (!status.ok() || await.ends) return End(status);
  if (await.slot) return Schedule(*await.slot);
  Suspend(await);
}

absl::StatusOr<Await> ServerCall::Open() {
  const std::string& path = context_.method();
  const auto route = host_.routes.find(path);
  if (route == host_.routes.end()) return absl::UnimplementedError("");  // As gRPC itself answers.
  if (path != kHealthCheckPath) {
    RF_RETURN_IF_ERROR(rowfleet::Admit(host_.authenticator, context_));
    connection_ = host_.acceptor->Find(context_.peer());
    if (Admission::IsClientCall(path)) {
      RF_RETURN_IF_ERROR(Admit(Demand::kCall));
      if (route->second.kind == WorkKind::kBlocking) RF_RETURN_IF_ERROR(Admit(Demand::kThread));
    }
  }
  route_ = &route->second;
  return Await::Request();
}

absl::StatusOr<Await> ServerCall::React() {
  {
    MutexLock lock(mutex_);
    woken_ = false;
  }
  if (reactor_ == nullptr) reactor_ = route_->start(*this);
  return reactor_->React();
}

void ServerCall::Suspend(const Await& await) {
  if (await.readable) StartRead();
  timer_ = await.deadline;
  if (timer_ != Time::max()) host_.scheduler->WakeAt(timer_, shared_from_this());
  MutexLock lock(mutex_);
  awaited_ = await;
  ResumeIfDue();
}

void ServerCall::End(const absl::Status& status) {
  reactor_.reset();
  tickets_.clear();
  {
    MutexLock lock(mutex_);
    if (is_writing_) {
      last_status_ = status;
      return;
    }
  }
  stream_.Finish(ToGrpc(status), Begin(finish_));
}

void ServerCall::StartRead() {
  {
    MutexLock lock(mutex_);
    if (IsReadable() || std::exchange(is_reading_, true)) return;
  }
  stream_.Read(&incoming_, Begin(read_));
}

bool ServerCall::readable() const {
  MutexLock lock(mutex_);
  return IsReadable();
}

std::optional<InFrame> ServerCall::Read() {
  if (!readable()) {
    StartRead();
    WillWait();
  }
  MutexLock lock(mutex_);
  while (!IsReadable()) changed_.Wait(mutex_);
  return std::exchange(received_, std::nullopt);
}

bool ServerCall::writable() const {
  MutexLock lock(mutex_);
  return !is_writing_;
}

bool ServerCall::Write(OutFrame frame) {
  constexpr size_t kMostUnsent = 2;
  {
    MutexLock lock(mutex_);
    if (unsent_.size() == kMostUnsent) WillWait();
    while (unsent_.size() == kMostUnsent && !cancelled_) changed_.Wait(mutex_);
    if (write_failed_ || cancelled_) return false;
    if (std::exchange(is_writing_, true)) {
      unsent_.push_back(std::move(frame));
      return true;
    }
  }
  // Most writes end at once. Their event is taken here, or it would wake a thread that polls.
  void* tag = nullptr;
  bool ok = false;
  const auto next = host_.events->DoThenAsyncNext(
      [&] { stream_.Write(ToByteBuffer(std::move(frame)), Begin(write_)); }, &tag, &ok,
      gpr_inf_past(GPR_CLOCK_MONOTONIC));
  if (next == grpc::CompletionQueue::GOT_EVENT) Complete(tag, ok);
  return true;
}

absl::Status ServerCall::Admit(Demand demand) {
  RF_ASSIGN_OR_RETURN(Admission::Ticket ticket,
                      host_.admission.Admit(demand, connection_.is_from_reserve()));
  tickets_.push_back(std::move(ticket));
  return absl::OkStatus();
}

}  // namespace rowfleet
