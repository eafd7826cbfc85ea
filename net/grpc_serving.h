// What the two kinds of gRPC server share. Only rpc_server.cc and rpc_listener.cc include this.
#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>

#include <limits>

#include "base/time.h"
#include "net/door.h"
#include "net/grpc_bridge.h"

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

inline absl::Status Admit(const Door& door, const grpc::ServerContext& context) {
  std::optional<std::string_view> token;
  const auto found = context.client_metadata().find(kAuthorizationKey);
  if (found != context.client_metadata().end()) {
    const std::string_view value(found->second.data(), found->second.size());
    if (value.starts_with(kBearerPrefix)) token = value.substr(kBearerPrefix.size());
  }
  return door.Admit(context.peer(), token);
}

}  // namespace rowfleet
