#include "net/rpc/rpc_server.h"

#include <grpcpp/alarm.h>

#include <thread>

#include "base/status.h"
#include "net/rpc/grpc_server.h"
#include "net/rpc/server_call.h"

namespace rowfleet {
namespace {

class BlockingReactor final : public Reactor {
 public:
  using Serve = std::function<absl::Status(ServerStream&)>;

  BlockingReactor(ServerStream& stream, const Serve& handler)
      : stream_(stream), handler_(handler) {}

  absl::StatusOr<Await> React() override {
    RF_RETURN_IF_ERROR(handler_(stream_));
    return Await::End();
  }

 private:
  ServerStream& stream_;
  const Serve& handler_;
};

class PolledServer final : public RpcServer {
 public:
  PolledServer(const Options& options, Routes routes)
      : host_{options.authenticator, std::move(routes), Admission(options.reserve)},
        server_(GrpcServer::Start(options.listen, options.authenticator, options.silence_timeout,
                                  options.reserve.descriptors, [this](auto& builder) {
                                    builder.RegisterAsyncGenericService(&host_.service);
                                    host_.events = builder.AddCompletionQueue();
                                  })) {
    host_.scheduler = &scheduler_.emplace(
        options.cores,
        CallScheduler::Host{[this](Time deadline) { Poll(deadline); }, [this] { Interrupt(); },
                            [this] { return host_.admission.Admit(Demand::kThread, false).ok(); }});
  }

  ~PolledServer() override {
    constexpr Duration kTimeForLastReplies(100);
    if (server_.ok())
      server_->Stop(kTimeForLastReplies, std::bind_front(&PolledServer::Wait, this));
    scheduler_.reset();
    if (host_.events == nullptr) return;
    host_.events->Shutdown();
    while (Poll(After(kLongestWait))) {
    }
  }

  absl::Status Open() {
    constexpr int kCallsExpected = 4;
    RF_RETURN_IF_ERROR(server_.status());
    host_.acceptor = &server_->acceptor();
    RF_RETURN_IF_ERROR(scheduler_->Start());
    for (int i = 0; i < kCallsExpected; ++i) ServerCall::Expect(host_);
    return server_->Open();
  }

 private:
  bool Poll(Time deadline) const {
    void* tag = nullptr;
    bool ok = false;
    if (host_.events->AsyncNext(&tag, &ok, ToTimespec(deadline)) !=
        grpc::CompletionQueue::GOT_EVENT)
      return false;
    ServerCall::Complete(tag, ok);
    return true;
  }

  // The alarm's event comes even though the alarm is gone by then.
  void Interrupt() const { grpc::Alarm().Set(host_.events.get(), ToTimespec({}), nullptr); }

  GrpcServer::Stopping Wait(const Event& stopped) const {
    using Stopping = GrpcServer::Stopping;
    if (!stopped.WaitUntil(After(std::chrono::seconds(1)))) return Stopping::kStalled;
    if (host_.calls == 0) return Stopping::kDone;
    std::this_thread::sleep_for(Duration(1));
    return Stopping::kMoving;
  }

  ServerCall::Host host_;
  absl::StatusOr<GrpcServer> server_;
  std::optional<CallScheduler> scheduler_;
};

}  // namespace

Route Route::Blocking(BlockingReactor::Serve handler) {
  return {WorkKind::kBlocking, [handler = std::move(handler)](ServerStream& stream) {
            return std::make_unique<BlockingReactor>(stream, handler);
          }};
}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Options& options, Routes routes) {
  auto server = std::make_unique<PolledServer>(options, std::move(routes));
  RF_RETURN_IF_ERROR(server->Open());
  return server;
}

}  // namespace rowfleet
