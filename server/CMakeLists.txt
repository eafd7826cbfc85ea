rowfleet_library(server
  SOURCES catalogue.cc checked_write.cc copy.cc copy_state.cc custom_calls.cc devices.cc
          director.cc founder.cc handler_registry.cc images.cc inviter.cc job.cc late_replies.cc
          leader.cc leadership.cc ledger.cc membership.cc memory_budget.cc node.cc peer_service.cc
          preload.cc probe_service.cc
          routes.cc rows_reads.cc rows_request.cc rows_service.cc rows_writes.cc server.cc
          sessions.cc shard.cc shard_table.cc snapshot.cc staging.cc startup.cc steps.cc sum_runs.cc
          table_builder.cc table_writes.cc
          checkpoints/fleet_save.cc checkpoints/manifest.cc checkpoints/restore.cc
          checkpoints/saved_table.cc checkpoints/shard_save.cc checkpoints/shelf.cc
          checkpoints/summed_file.cc
          groups/aggregate_service.cc groups/aggregation.cc groups/matchmaker.cc
          groups/meeting_place.cc
          log/link.cc log/replicated_log.cc log/replicated_log_work.cc log/view_desk.cc log/wire.cc
          metrics/endpoint.cc metrics/exposition.cc metrics/readings.cc
          replication/follower.cc replication/peer.cc replication/primary.cc replication/replica.cc
          views/coordinator.cc views/own_coordinator.cc views/view_store.cc
  PUBLIC rowfleet::collective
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
