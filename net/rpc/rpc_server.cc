#include "net/rpc/rpc_server.h"

#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <new>
#include <thread>

#include "base/mutex.h"
#include "base/status.h"
#include "net/rpc/force_close.h"
#include "net/rpc/grpc_serving.h"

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

// Registers its methods as generated code does. Every call but a health check passes the door here.
class RawService final : public grpc::Service {
 public:
  RawService(Authenticator authenticator, Routes routes)
      : authenticator_(std::move(authenticator)), routes_(std::move(routes)) {
    for (const auto& [path, handler] : routes_) {
      if (path == kHealthCheckPath) {
        AddOpen(path, handler);
      } else {
        AddGuarded(path, handler);
      }
    }
  }

 private:
  using Bytes = grpc::ByteBuffer;

  void AddGuarded(const std::string& path, const StreamHandler& handler) {
    const auto serve = [&handler](RawService* self, grpc::ServerContext* context, RawStream* raw) {
      GrpcStream stream(*context, *raw);
      const absl::Status admitted = Admit(self->authenticator_, *context);
      return ToGrpc(admitted.ok() ? Run(handler, stream) : admitted);
    };
    AddMethod(new grpc::internal::RpcServiceMethod(
        path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING,
        new grpc::internal::BidiStreamingHandler<RawService, Bytes, Bytes>(serve, this)));
  }

  // As a unary method, so that a stranger who says nothing holds no thread.
  void AddOpen(const std::string& path, const StreamHandler& handler) {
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

class GrpcServer final : public RpcServer {
 public:
  GrpcServer(const Options& options, Routes routes)
      : listen_(options.listen), service_(options.authenticator, std::move(routes)) {
    grpc::ServerBuilder builder;
    ConfigureServer(builder, options.silence_timeout);
    for (const Address& address : options.listen) {
      builder.AddListeningPort(address.ToString(), CredentialsOf(options.authenticator));
    }
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
  }

  ~GrpcServer() override {
    if (server_ == nullptr) return;
    // gRPC does not close a connection in the middle of a write, which to a stalled client never
    // ends.
    Event stopped;
    std::thread watchdog([&] {
      while (!stopped.WaitUntil(After(std::chrono::seconds(1)))) {
        for (const Address& address : listen_) ForceCloseAccepted(address);
      }
    });
    // The moment lets last replies leave. Streams that stay open are then cancelled.
    server_->Shutdown(std::chrono::system_clock::now() + Duration(100));
    server_.reset();
    stopped.Set();
    watchdog.join();
  }

  bool started() const { return server_ != nullptr; }

 private:
  const std::vector<Address> listen_;
  RawService service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Options& options, Routes routes) {
  // gRPC does not say why it cannot listen, so try first.
  for (const Address& address : options.listen) RF_RETURN_IF_ERROR(BindTcp(address).status());
  auto server = std::make_unique<GrpcServer>(options, std::move(routes));
  if (server->started()) return server;
  for (const Address& address : options.listen) RF_RETURN_IF_ERROR(BindTcp(address).status());
  return Unavailable("cannot listen on ", options.listen.front().ToString());
}

}  // namespace rowfleet
