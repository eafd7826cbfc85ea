rowfleet_library(net
  SOURCES buffer_pool.cc certificates.cc conversation.cc convert.cc credentials.cc dial_failure.cc discovery.cc door.cc
          fleet_config.cc frame.cc greeting.cc
          hang_up.cc host.cc locator.cc messages.cc meter.cc name_cache.cc probe.cc
          rows_codec.cc rpc_client.cc rpc_listener.cc rpc_server.cc
          segment.cc segment_exchange.cc token.cc
          standard/health.cc standard/reflection.cc
  PUBLIC rowfleet::partition rowfleet::protos
  PRIVATE gRPC::grpc++ OpenSSL::SSL)
