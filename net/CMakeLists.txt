rowfleet_library(net
  SOURCES buffer_pool.cc convert.cc discovery.cc door.cc fleet_config.cc frame.cc greeting.cc
          hang_up.cc host.cc locator.cc messages.cc probe.cc
          rows_codec.cc rpc_client.cc rpc_listener.cc rpc_server.cc
          segment.cc segment_exchange.cc token.cc
  PUBLIC rowfleet::partition rowfleet::protos
  PRIVATE gRPC::grpc++)
