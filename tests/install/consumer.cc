#include <rowfleet/client.h>
#include <rowfleet/graph_partition.h>
#include <rowfleet/server.h>

#if defined(GRPCPP_SUPPORT_CONFIG_H) || defined(GRPC_GRPC_H) || defined(GOOGLE_PROTOBUF_VERSION)
#error "a public header shows gRPC or protobuf"
#endif

// The libraries link and run, and each refuses empty options.
int main() {
  const bool client =
      absl::IsInvalidArgument(rowfleet::Client::Connect(rowfleet::FleetConfig()).status());
  const bool server = absl::IsInvalidArgument(rowfleet::Server::Start({}).status());
  const bool planning = absl::IsInvalidArgument(rowfleet::PartitionGraph({}).status());
  return client && server && planning ? 0 : 1;
}
