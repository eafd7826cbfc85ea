# The subfolders are listed from the bottom layer up. Each uses only those listed before it.
rowfleet_library(client
  SOURCES operation/operation.cc operation/partial_sums.cc operation/partition_request.cc
          operation/request_rows.cc operation/row_cache.cc
          connection/connection_pool.cc connection/control_client.cc connection/launcher_env.cc
          connection/session.cc connection/shm_cache.cc
          execution/async_queue.cc execution/partition_stream.cc execution/request_executor.cc
          execution/mapped_read.cc execution/sync_step_waiter.cc
          api/batch.cc api/checkpoints.cc api/client.cc api/client_core.cc api/hash_keys.cc
          api/keyed_table.cc api/nearest.cc api/table.cc
          groups/averager.cc groups/group.cc groups/rendezvous.cc groups/state_provider.cc
          graph/graph.cc graph/graph_connection.cc graph/sample_plan.cc graph/sample_queue.cc
          graph/feature_puller.cc graph/sampler.cc graph/subgraph_builder.cc
  PUBLIC rowfleet::collective rowfleet::sampling absl::flat_hash_map)
