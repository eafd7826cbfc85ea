#include "net/rpc/rpc_server.h"

#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <new>

#include "base/mutex.h"
#include "base/status.h"
#include "net/rpc/grpc_server.h"

namespace rowfleet {
namespace {

using RawStream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

class GrpcStream final : public ServerStream {
 public:
  GrpcStream(grpc::ServerContext& context, RawStream& stream)
      : context_(context), stream_(stream) {}

  std::optional<InFrame> Read() override {
    grpc::ByteBuffer bytes;
    if (!stream_.Read(&bytes)) return std::nullopt;
    return ToInFrame(bytes);
  }

  bool Write(OutFrame frame) override { return stream_.Write(ToByteBuffer(std::move(frame))); }
  bool cancelled() const override { return context_.IsCancelled(); }

 private:
  grpc::ServerContext& context_;
  RawStream& stream_;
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

 private:
  std::optional<InFrame> request_;
  grpc::ByteBuffer& reply_;
};

// Registers its methods as generated code does. Every call but a health check is authenticated
// here.
class RawService final : public grpc::Service {
 public:
  RawService(Authenticator authenticator, Routes routes)
      : authenticator_(std::move(authenticator)), routes_(std::move(routes)) {
    for (const auto& [path, handler] : routes_) {
      if (path == kHealthCheckPath) {
        AddUnauthenticated(path, handler);
      } else {
        AddAuthenticated(path, handler);
      }
    }
  }

 private:
  using Bytes = grpc::ByteBuffer;

  void AddAuthenticated(const std::string& path, const StreamHandler& handler) {
    const auto serve = [&handler](RawService* self, grpc::ServerContext* context, RawStream* raw) {
      GrpcStream stream(*context, *raw);
      const absl::Status admitted = Admit(self->authenticator_, *context);
      return ToGrpc(admitted.ok() ? Run(handler, stream) : admitted);
    };
    AddMethod(new grpc::internal::RpcServiceMethod(
        path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING,
        new grpc::internal::BidiStreamingHandler<RawService, Bytes, Bytes>(serve, this)));
  }

  // An unauthenticated method is unary, so that a stranger who sends nothing holds no thread.
  void AddUnauthenticated(const std::string& path, const StreamHandler& handler) {
    const auto serve = [&handler](RawService* /*self*/, grpc::ServerContext* /*context*/,
                                  const Bytes* request, Bytes* reply) {
      UnaryStream stream(*request, *reply);
      return ToGrpc(Run(handler, stream));
    };
    AddMethod(new grpc::internal::RpcServiceMethod(
        path.c_str(), grpc::internal::RpcMethod::NORMAL_RPC,
        new grpc::internal::RpcMethodHandler<RawService, Bytes, Bytes>(serve, this)));
  }

  static absl::Status Run(const StreamHandler& handler, ServerStream& stream) {
    try {
      return handler(stream);
    } catch (const std::bad_alloc&) {
      return ResourceExhausted("the server is out of memory");
    }
  }

  const Authenticator authenticator_;
  const Routes routes_;
};

class ThreadPerCallServer final : public RpcServer {
 public:
  ThreadPerCallServer(const Options& options, Routes routes)
      : service_(options.authenticator, std::move(routes)),
        server_(GrpcServer::Start(options.listen, options.authenticator, options.silence_timeout,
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

  const absl::Status& status() const { return server_.status(); }

 private:
  RawService service_;
  absl::StatusOr<GrpcServer> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Options& options, Routes routes) {
  auto server = std::make_unique<ThreadPerCallServer>(options, std::move(routes));
  RF_RETURN_IF_ERROR(server->status());
  return server;
}

}  // namespace rowfleet
