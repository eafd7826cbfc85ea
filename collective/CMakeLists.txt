rowfleet_library(collective
  SOURCES aggregate_stream.cc call_matcher.cc chunk_reducer.cc collective_call.cc communicator.cc
          compression.cc flat_layout.cc group_info.cc hub_round_coordinator.cc link.cc mesh.cc
          names.cc operands.cc plan.cc round.cc round_signature.cc server_round_coordinator.cc
          shm_pool.cc
  PUBLIC rowfleet::net)
