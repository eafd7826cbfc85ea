// What the two kinds of gRPC server share. Only rpc_server.cc and rpc_listener.cc include this.
#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>

#include <limits>

#include "base/time.h"
#include "net/rpc/grpc_bridge.h"
#include "net/security/authenticator.h"

namespace rowfleet {

// A connection that answers no ping for `silence_timeout` is closed.
inline void ConfigureServer(grpc::ServerBuilder& builder, Duration silence_timeout) {
  ExpectLargeAllocations();
  // gRPC inflates a message before it checks its size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  for (const auto& [key, value] : kTransportArguments) builder.AddChannelArgument(key, value);
  // Or a stale server could share the port, and serve stale tables to some of the clients.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  builder.AddChannelArgument(
      GRPC_ARG_KEEPALIVE_TIMEOUT_MS,
      static_cast<int>(std::clamp<int64_t>(silence_timeout.count(), 20'000,
                                           std::numeric_limits<int>::max() - 1)));
}

// A caller with no certificate gets as far as the door, which can tell it why it is refused, and
// lets health checks by.
inline std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const Authenticator& authenticator) {
  if (authenticator.tls == nullptr) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(authenticator.mutual_tls
                                                ? GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY
                                                : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  options.pem_root_certs = authenticator.tls->authorities;
  options.pem_key_cert_pairs = {{authenticator.tls->key, authenticator.tls->certificate}};
  return grpc::SslServerCredentials(options);
}

inline absl::Status Admit(const Authenticator& authenticator, const grpc::ServerContext& context) {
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
