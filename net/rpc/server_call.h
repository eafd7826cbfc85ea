// ServerCall is one call of an RpcServer: gRPC's asynchronous stream, with the Reactor that serves
// it. Only rpc_server.cc includes this.
//
// Threads: any thread that polls may complete its operations, and any at all may wake it. No
// operation is started with its mutex held, as that may write to the socket.
//
// Invariants: at most one read and one write are in flight. Each operation in flight keeps the call
// alive. The reactor is destroyed before the call's status is sent.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>
#include <deque>

#include "net/rpc/acceptor.h"
#include "net/rpc/rpc_server.h"

namespace rowfleet {

class ServerCall final : public ServerStream,
                         public Wakeable,
                         public std::enable_shared_from_this<ServerCall> {
 public:
  // What all the calls of one server share.
  struct Host {
    const Authenticator authenticator;
    const Routes routes;
    Admission admission;
    grpc::AsyncGenericService service = {};
    std::unique_ptr<grpc::ServerCompletionQueue> events = nullptr;
    Acceptor* acceptor = nullptr;
    CallScheduler* scheduler = nullptr;
    std::atomic<int> calls = 0;  // Including those that are yet to arrive.
  };

  // Asks gRPC for the next call, which asks for another as it arrives.
  static void Expect(Host& host);

  // Handles an event of the host's queue. One with no tag is ignored.
  static void Complete(void* tag, bool ok);

  std::optional<InFrame> Read() override;
  bool readable() const override;
  bool Write(OutFrame frame) override;
  bool writable() const override;
  bool cancelled() const override { return cancelled_; }
  absl::Status Admit(Demand demand) override;
  Waker waker() override { return weak_from_this(); }
  WorkKind kind() const override { return kind_; }
  void WillWait() override { host_.scheduler->WillWait(); }
  void Wake() override;

 private:
  struct Operation {
    void (ServerCall::*on_done)(bool ok);
    // Atomic so that ThreadSanitizer sees the order that gRPC's queue gives.
    std::atomic<ServerCall*> call = nullptr;
    std::shared_ptr<ServerCall> holder = nullptr;
  };

  explicit ServerCall(Host& host) : host_(host), stream_(&context_) {}

  void* Begin(Operation& operation);
  void OnArrived(bool ok);
  void OnRead(bool ok);
  void OnWritten(bool ok);
  void OnDone(bool ok);
  void OnFinished(bool /*ok*/) {}

  void Schedule(WorkKind kind);
  void Run();
  absl::StatusOr<Await> Open();
  absl::StatusOr<Await> React();
  void Suspend(const Await& await);
  void End(const absl::Status& status);
  void StartRead();

  bool IsReadable() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Schedules the reactor if what it waits for has come.
  void ResumeIfDue() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Host& host_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_;
  grpc::ByteBuffer incoming_;
  Operation arrival_{&ServerCall::OnArrived};
  Operation read_{&ServerCall::OnRead};
  Operation write_{&ServerCall::OnWritten};
  Operation done_{&ServerCall::OnDone};
  Operation finish_{&ServerCall::OnFinished};

  // Only the thread that runs the call uses these, and the one that schedules it.
  const Route* route_ = nullptr;
  WorkKind kind_ = WorkKind::kShort;
  Acceptor::Use connection_;
  std::vector<Admission::Ticket> tickets_;
  std::unique_ptr<Reactor> reactor_;
  Time timer_ = Time::max();

  std::atomic<bool> cancelled_ = false;
  mutable Mutex mutex_;
  CondVar changed_;
  std::optional<Await> awaited_ ABSL_GUARDED_BY(mutex_);  // Set while the reactor is suspended.
  bool woken_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<InFrame> received_ ABSL_GUARDED_BY(mutex_);
  bool is_reading_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_read_all_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<OutFrame> unsent_ ABSL_GUARDED_BY(mutex_);
  bool is_writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool write_failed_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<absl::Status> last_status_ ABSL_GUARDED_BY(mutex_);  // It waits for `unsent_`.
};

}  // namespace rowfleet
