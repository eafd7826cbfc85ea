# The subfolders are listed from the bottom layer up. Each uses only those listed before it.
rowfleet_library(server
  SOURCES runtime/device_registry.cc runtime/handler_registry.cc runtime/memory_budget.cc
          runtime/handler_pool.cc
          storage/admission_filter.cc storage/custom_handler_runner.cc storage/dedup_table.cc
          storage/dense_row_store.cc storage/eviction_order.cc storage/growing_array.cc
          storage/key_directory.cc storage/keyed_row_store.cc storage/repeat_reducer.cc
          storage/shard.cc storage/snapshot_buffer.cc storage/sync_step_buffer.cc
          storage/table_builder.cc storage/table_writer.cc storage/write_tracker.cc
          storage/write_batch.cc
          replication/protocol/failover.cc replication/protocol/follower.cc
          replication/protocol/follower_progress.cc replication/protocol/primary.cc
          replication/protocol/handover.cc replication/protocol/replica.cc
          replication/transport/message_codec.cc replication/transport/replication_channel.cc
          replication/view_store/async_view_client.cc replication/view_store/coordinator.cc
          replication/view_store/coordinator_supervisor.cc replication/view_store/view_store.cc
          replication/replicated_log.cc replication/replicated_log_applier.cc
          checkpoint/checkpoint_store.cc checkpoint/checksummed_file.cc checkpoint/manifest.cc
          checkpoint/disk_thread.cc checkpoint/keyed_table_reader.cc checkpoint/layered_tensor.cc
          checkpoint/renumbering.cc checkpoint/spill_file.cc
          checkpoint/restore.cc checkpoint/shard_writer.cc checkpoint/table_reader.cc
          graph/fleet_reader.cc graph/graph_store.cc graph/index_loader.cc graph/index_spec.cc
          replica/partition_replica.cc replica/rejoin_notifier.cc replica/replica_checksums.cc
          replica/replica_manager.cc replica/replica_state_machine.cc replica/rows_request.cc
          replica/server_handshake.cc replica/staged_change.cc replica/state_codec.cc
          replica/key_expirer.cc replica/state_transfer.cc replica/validated_write.cc
          groups/aggregation.cc groups/group_rendezvous.cc groups/matchmaker.cc
          control/bootstrapper.cc control/catalogue.cc control/checkpoint_saver.cc
          control/cluster_state_publisher.cc control/controller.cc control/controller_host.cc
          control/feature_gates.cc control/job.cc control/membership.cc control/membership_codec.cc
          control/sessions.cc control/shard_saves.cc
          metrics/endpoint.cc metrics/exposition.cc metrics/readings.cc
          rpc/aggregate_service.cc rpc/checkpoint_service.cc rpc/peer_service.cc
          rpc/probe_service.cc rpc/routes.cc rpc/rows_reads.cc rpc/rows_service.cc
          rpc/graph_service.cc rpc/key_reads.cc rpc/nearest_search.cc rpc/rows_stream.cc
          rpc/barrier_service.cc rpc/meet_service.cc rpc/session_service.cc rpc/write_replies.cc
          graceful_stop.cc preload.cc server.cc startup.cc
  PUBLIC rowfleet::collective rowfleet::sampling absl::btree
  PRIVATE rowfleet::gpu absl::str_format prometheus-cpp::core OpenSSL::SSL
          ${ROWFLEET_EVENT_OPENSSL} ${ROWFLEET_EVENT} ${CMAKE_DL_LIBS})

# The headers that a plugin needs, with nothing to link.
add_library(rowfleet_plugin INTERFACE)
add_library(rowfleet::plugin ALIAS rowfleet_plugin)
set_target_properties(rowfleet_plugin PROPERTIES EXPORT_NAME plugin)
target_compile_features(rowfleet_plugin INTERFACE cxx_std_20)
target_include_directories(rowfleet_plugin INTERFACE
  $<TARGET_PROPERTY:rowfleet_server,INTERFACE_INCLUDE_DIRECTORIES>)
install(TARGETS rowfleet_plugin EXPORT rowfleet)
