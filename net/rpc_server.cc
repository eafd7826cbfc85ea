#include "net/rpc_server.h"

#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <new>
#include <thread>

#include "base/mutex.h"
#include "base/status.h"
#include "net/grpc_serving.h"
#include "net/hang_up.h"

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

// Registers its methods as generated code does. Every call passes the door here.
class RawService final : public grpc::Service {
 public:
  RawService(Door door, Routes routes) : door_(std::move(door)), routes_(std::move(routes)) {
    using Handler =
        grpc::internal::BidiStreamingHandler<RawService, grpc::ByteBuffer, grpc::ByteBuffer>;
    for (const auto& route : routes_) {
      const auto serve = [&route](RawService* self, grpc::ServerContext* context, RawStream* raw) {
        return ToGrpc(self->Serve(route.second, *context, *raw));
      };
      AddMethod(new grpc::internal::RpcServiceMethod(route.first.c_str(),
                                                     grpc::internal::RpcMethod::BIDI_STREAMING,
                                                     new Handler(serve, this)));
    }
  }

 private:
  absl::Status Serve(const StreamHandler& handler, grpc::ServerContext& context, RawStream& raw) {
    RF_RETURN_IF_ERROR(Admit(door_, context));
    GrpcStream stream(context, raw);
    try {
      return handler(stream);
    } catch (const std::bad_alloc&) {
      return ResourceExhausted("the server is out of memory");
    }
  }

  const Door door_;
  const Routes routes_;
};

class GrpcServer final : public RpcServer {
 public:
  GrpcServer(const Options& options, Routes routes)
      : listen_(options.listen), service_(options.door, std::move(routes)) {
    grpc::ServerBuilder builder;
    ConfigureServer(builder, options.silence_timeout);
    for (const Address& address : options.listen) {
      builder.AddListeningPort(address.ToString(), grpc::InsecureServerCredentials());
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
        for (const Address& address : listen_) HangUpAccepted(address);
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
