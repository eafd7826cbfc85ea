#include "net/rpc/grpc_server.h"

#include <grpcpp/security/server_credentials.h>

#include <limits>

#include "base/status.h"

namespace rowfleet {
namespace {

void ConfigureServer(grpc::ServerBuilder& builder, Duration ping_timeout) {
  ExpectLargeAllocations();
  // gRPC inflates a message before it checks its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  for (const auto& [key, value] : kTransportArguments) builder.AddChannelArgument(key, value);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, static_cast<int>(ping_timeout.count()));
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

// Returns the way to give connections to the server that `builder` is going to make.
Acceptor::Receiver AddReceiver(grpc::ServerBuilder& builder,
                               const std::shared_ptr<grpc::ServerCredentials>& credentials) {
#if __has_include(<grpcpp/passive_listener.h>)
  // Releases that have this abort if the other way is given a connection that has just been reset.
  std::unique_ptr<grpc::experimental::PassiveListener> made;
  builder.experimental().AddPassiveListener(credentials, made);
  return [target = std::shared_ptr(std::move(made))](int /*listener*/, UniqueFd connection) {
    target->AcceptConnectedFd(connection.release()).IgnoreError();
  };
#else
  const std::shared_ptr target = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials);
  return [target](int listener, UniqueFd connection) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.listener_fd = listener;
    parameters.fd = connection.release();
    target->HandleNewConnection(&parameters);
  };
#endif
}

}  // namespace

absl::StatusOr<GrpcServer> GrpcServer::Start(
    std::vector<Address> listen, const Authenticator& authenticator, Duration silence_timeout,
    int reserve, const std::function<void(grpc::ServerBuilder&)>& add_service) {
  const Duration ping_timeout =
      std::clamp(silence_timeout, Duration(20'000), Duration(std::numeric_limits<int>::max() - 1));
  GrpcServer server;
  RF_ASSIGN_OR_RETURN(server.acceptor_,
                      Acceptor::Listen({std::move(listen), reserve, ping_timeout}));
  grpc::ServerBuilder builder;
  ConfigureServer(builder, ping_timeout);
  server.receiver_ = AddReceiver(builder, CredentialsOf(authenticator));
  add_service(builder);
  server.server_ = builder.BuildAndStart();
  if (server.server_ != nullptr) return server;
  return Unavailable("cannot listen on ", server.acceptor_->addresses().front().ToString());
}

absl::Status GrpcServer::Open() {
  RF_RETURN_IF_ERROR(acceptor_->Start(std::exchange(receiver_, nullptr)));
  is_open_ = true;
  return absl::OkStatus();
}

void GrpcServer::Stop(Duration grace, const std::function<Stopping(const Event& stopped)>& wait,
                      const std::function<void()>& on_stopped) {
  Event stopped;
  const auto shut_down = [&] {
    server_->Shutdown(std::chrono::system_clock::now() + grace);
    stopped.Set();
    if (on_stopped) on_stopped();
  };
  if (is_open_) {
    acceptor_->StopAndRun(shut_down);
  } else {
    shut_down();  // With no connection, there is nothing to wait for.
  }
  for (Stopping state = wait(stopped); state != Stopping::kDone; state = wait(stopped)) {
    // gRPC does not close a connection in the middle of a write, and a write to a stalled caller
    // never ends.
    if (state == Stopping::kStalled) acceptor_->CloseAll();
  }
  acceptor_->Join();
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
