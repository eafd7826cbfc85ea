# The subfolders are listed from the bottom layer up. Each uses only those listed before it.
rowfleet_library(net
  SOURCES host/copy_placement.cc host/dns_cache.cc host/fleet_config.cc host/host.cc
          wire/buffer_pool.cc wire/features.cc wire/frame.cc wire/handshake.cc wire/rows_codec.cc
          wire/narrow_rows.cc wire/table_codec.cc wire/traffic_meter.cc
          security/authenticator.cc security/certificates.cc security/credentials.cc
          security/token.cc
          rpc/acceptor.cc rpc/admission.cc rpc/dial_failure.cc rpc/grpc_log.cc rpc/grpc_server.cc
          rpc/persistent_call.cc rpc/rpc_client.cc rpc/rpc_listener.cc rpc/rpc_server.cc
          rpc/call_scheduler.cc rpc/server_call.cc rpc/stalled_connections.cc rpc/typed_call.cc
          discovery/discovery.cc discovery/primary_resolver.cc
          shm/push_ring.cc shm/segment.cc shm/segment_exchange.cc
          services/health.cc services/link_probe.cc services/reflection.cc
  PUBLIC rowfleet::partition rowfleet::protos
  PRIVATE gRPC::grpc++ OpenSSL::SSL)
if(gRPC_VERSION VERSION_GREATER_EQUAL 1.65)
  target_link_libraries(rowfleet_net PRIVATE
    absl::log_globals absl::log_initialize absl::log_sink_registry)
endif()
