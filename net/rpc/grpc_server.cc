#include "net/rpc/grpc_server.h"

#include <grpcpp/security/server_credentials.h>

#include <limits>
#include <thread>

#include "base/status.h"
#include "net/rpc/force_close.h"

namespace rowfleet {
namespace {

void ConfigureServer(grpc::ServerBuilder& builder, Duration silence_timeout) {
  ExpectLargeAllocations();
  // gRPC inflates a message before it checks its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  for (const auto& [key, value] : kTransportArguments) builder.AddChannelArgument(key, value);
  // With SO_REUSEPORT a stale server could share the port, and serve stale tables to some clients.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  builder.AddChannelArgument(
      GRPC_ARG_KEEPALIVE_TIMEOUT_MS,
      static_cast<int>(std::clamp<int64_t>(silence_timeout.count(), 20'000,
                                           std::numeric_limits<int>::max() - 1)));
}

// A caller with no certificate gets as far as the Authenticator, which can tell it why it is
// refused. Health checks need no certificate at all.
std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const Authenticator& authenticator) {
  if (authenticator.tls == nullptr) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(authenticator.mutual_tls
                                                ? GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY
                                                : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  options.pem_root_certs = authenticator.tls->authorities;
  options.pem_key_cert_pairs = {{authenticator.tls->key, authenticator.tls->certificate}};
  return grpc::SslServerCredentials(options);
}

}  // namespace

absl::StatusOr<GrpcServer> GrpcServer::Start(
    std::vector<Address> listen, const Authenticator& authenticator, Duration silence_timeout,
    const std::function<void(grpc::ServerBuilder&)>& add_service) {
  grpc::ServerBuilder builder;
  ConfigureServer(builder, silence_timeout);
  // gRPC does not say why it cannot listen, so each port is bound here first. That also keeps a
  // free port for it until it listens.
  std::vector<UniqueFd> reservations;
  for (Address& address : listen) {
    RF_ASSIGN_OR_RETURN(reservations.emplace_back(), BindTcp(address));
    address.port = PortOf(reservations.back());
    builder.AddListeningPort(address.ToString(), CredentialsOf(authenticator));
  }
  add_service(builder);
  GrpcServer server;
  server.listen_ = std::move(listen);
  server.server_ = builder.BuildAndStart();
  if (server.server_ != nullptr) return server;
  for (const Address& address : server.listen_) RF_RETURN_IF_ERROR(BindTcp(address).status());
  return Unavailable("cannot listen on ", server.listen_.front().ToString());
}

void GrpcServer::Stop(Duration grace, const std::function<Stopping(const Event& stopped)>& wait,
                      const std::function<void()>& on_stopped) {
  Event stopped;
  std::thread stopper([&] {
    server_->Shutdown(std::chrono::system_clock::now() + grace);
    stopped.Set();
    if (on_stopped) on_stopped();
  });
  for (Stopping state = wait(stopped); state != Stopping::kDone; state = wait(stopped)) {
    if (state != Stopping::kStalled) continue;
    // gRPC does not close a connection in the middle of a write, and a write to a stalled caller
    // never ends.
    for (const Address& address : listen_) ForceCloseAccepted(address);
  }
  stopper.join();
  server_.reset();
}

absl::Status Admit(const Authenticator& authenticator, const grpc::ServerContext& context) {
  const std::string peer = context.peer();
  Caller caller{peer};
  const auto found = context.client_metadata().find(kAuthorizationKey);
  if (found != context.client_metadata().end()) {
    const std::string_view value(found->second.data(), found->second.size());
    if (value.starts_with(kBearerPrefix)) caller.token = value.substr(kBearerPrefix.size());
  }
  caller.has_certificate =
      authenticator.mutual_tls &&
      !context.auth_context()->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME).empty();
  return authenticator.Admit(caller);
}

}  // namespace rowfleet
