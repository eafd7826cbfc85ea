#include "net/rpc/rpc_server.h"

#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <atomic>

#include "base/float_mode.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/thread.h"
#include "net/rpc/grpc_server.h"

namespace rowfleet {
namespace {

using RawStream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

class GrpcStream final : public ServerStream {
 public:
  GrpcStream(grpc::ServerContext& context, RawStream& stream, Admission& admission,
             Acceptor::Use connection)
      : context_(context),
        stream_(stream),
        admission_(admission),
        connection_(std::move(connection)) {}

  std::optional<InFrame> Read() override {
    grpc::ByteBuffer bytes;
    if (!stream_.Read(&bytes)) return std::nullopt;
    return ToInFrame(bytes);
  }

  bool Write(OutFrame frame) override { return stream_.Write(ToByteBuffer(std::move(frame))); }
  bool cancelled() const override { return context_.IsCancelled(); }

  absl::Status Admit(Demand demand) override {
    RF_ASSIGN_OR_RETURN(Admission::Ticket ticket,
                        admission_.Admit(demand, connection_.is_from_reserve()));
    tickets_.push_back(std::move(ticket));
    return absl::OkStatus();
  }

 private:
  grpc::ServerContext& context_;
  RawStream& stream_;
  Admission& admission_;
  const Acceptor::Use connection_;
  std::vector<Admission::Ticket> tickets_;
};

// A call whose one message gRPC has read already.
class UnaryStream final : public ServerStream {
 public:
  UnaryStream(const grpc::ByteBuffer& request, grpc::ByteBuffer& reply)
      : request_(ToInFrame(request)), reply_(reply) {}

  std::optional<InFrame> Read() override { return std::exchange(request_, std::nullopt); }

  bool Write(OutFrame frame) override {
    reply_ = ToByteBuffer(std::move(frame));
    return true;
  }

  bool cancelled() const override { return false; }
  absl::Status Admit(Demand /*demand*/) override { return absl::OkStatus(); }

 private:
  std::optional<InFrame> request_;
  grpc::ByteBuffer& reply_;
};

// Registers its methods as generated code does. Every call but a health check is authenticated
// here.
class RawService final : public grpc::Service {
 public:
  RawService(const RpcServer::Options& options, Routes routes)
      : authenticator_(options.authenticator),
        routes_(std::move(routes)),
        admission_(options.reserve) {
    for (const auto& [path, handler] : routes_) {
      if (path == kHealthCheckPath) {
        AddUnauthenticated(path, handler);
      } else {
        AddAuthenticated(path, handler);
      }
    }
  }

  // Call this before the first connection is accepted.
  void SetAcceptor(Acceptor& acceptor) { acceptor_ = &acceptor; }

 private:
  using Bytes = grpc::ByteBuffer;

  void AddAuthenticated(const std::string& path, const StreamHandler& handler) {
    const auto serve = [&handler, is_of_client = Admission::IsClientCall(path)](
                           RawService* self, grpc::ServerContext* context, RawStream* raw) {
      return Run([&] {
        RF_RETURN_IF_ERROR(Admit(self->authenticator_, *context));
        GrpcStream stream(*context, *raw, self->admission_,
                          self->acceptor_.load()->Find(context->peer()));
        if (is_of_client) RF_RETURN_IF_ERROR(stream.Admit(Demand::kCall));
        return handler(stream);
      });
    };
    AddMethod(new grpc::internal::RpcServiceMethod(
        path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING,
        new grpc::internal::BidiStreamingHandler<RawService, Bytes, Bytes>(serve, this)));
  }

  // An unauthenticated method is unary, so that a stranger who sends nothing holds no thread.
  void AddUnauthenticated(const std::string& path, const StreamHandler& handler) {
    const auto serve = [&handler](RawService* /*self*/, grpc::ServerContext* /*context*/,
                                  const Bytes* request, Bytes* reply) {
      return Run([&] {
        UnaryStream stream(*request, *reply);
        return handler(stream);
      });
    };
    AddMethod(new grpc::internal::RpcServiceMethod(
        path.c_str(), grpc::internal::RpcMethod::NORMAL_RPC,
        new grpc::internal::RpcMethodHandler<RawService, Bytes, Bytes>(serve, this)));
  }

  static grpc::Status Run(absl::FunctionRef<absl::Status()> call) {
    const DefaultFloatMode float_mode;
    return ToGrpc(CatchExceptions(call));
  }

  const Authenticator authenticator_;
  const Routes routes_;
  Admission admission_;
  std::atomic<Acceptor*> acceptor_ = nullptr;
};

class ThreadPerCallServer final : public RpcServer {
 public:
  ThreadPerCallServer(const Options& options, Routes routes)
      : service_(options, std::move(routes)),
        server_(GrpcServer::Start(options.listen, options.authenticator, options.silence_timeout,
                                  options.reserve.descriptors,
                                  [this](auto& builder) { builder.RegisterService(&service_); })) {}

  ~ThreadPerCallServer() override {
    using Stopping = GrpcServer::Stopping;
    constexpr Duration kTimeForLastReplies(100);
    if (!server_.ok()) return;
    server_->Stop(kTimeForLastReplies, [](const Event& stopped) {
      return stopped.WaitUntil(After(std::chrono::seconds(1))) ? Stopping::kDone
                                                               : Stopping::kStalled;
    });
  }

  absl::Status Open() {
    RF_RETURN_IF_ERROR(server_.status());
    service_.SetAcceptor(server_->acceptor());
    return server_->Open();
  }

 private:
  RawService service_;
  absl::StatusOr<GrpcServer> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Options& options, Routes routes) {
  auto server = std::make_unique<ThreadPerCallServer>(options, std::move(routes));
  RF_RETURN_IF_ERROR(server->Open());
  return server;
}

}  // namespace rowfleet
