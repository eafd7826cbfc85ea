find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_executable(test_actor support/actor.cc)
target_link_libraries(test_actor PRIVATE rowfleet::client)

add_library(stale_plugin MODULE support/stale_plugin.cc)
add_library(fast_math_plugin MODULE support/fast_math_plugin.cc)
target_link_libraries(fast_math_plugin PRIVATE rowfleet::plugin)
target_link_options(fast_math_plugin PRIVATE -ffast-math)

add_executable(rowfleet_tests
  support/emulated_gpu.cc support/main.cc support/process.cc support/proxy.cc
  support/test_fleet.cc
  base/float_mode_test.cc base/log_queue_test.cc base/system_limits_test.cc
  base/thread_pool_test.cc base/thread_test.cc base/worker_test.cc
  kernels/conformance.cc kernels/initialize_test.cc kernels/key_index_test.cc
  kernels/lookup_test.cc kernels/reduce_test.cc kernels/update_test.cc
  net/admission_test.cc net/call_scheduler_test.cc net/push_ring_test.cc
  net/dns_cache_test.cc net/segment_fork_test.cc net/segment_test.cc
  server/catalogue_test.cc server/checkpoints_test.cc server/custom_handlers_test.cc
  server/embedded_test.cc server/features_test.cc server/gpu_tables_test.cc server/repeats_test.cc
  server/shard_batch_test.cc server/slow_disk_test.cc server/stock_client_test.cc server/stuck_handlers_test.cc
  client/concurrency_test.cc client/faults_test.cc client/handlers_test.cc client/jobs_test.cc
  client/large_test.cc client/model_test.cc client/nearest_test.cc client/pooling_test.cc
  client/steps_test.cc client/tables_test.cc client/cache_test.cc client/push_paths_test.cc
  collective/averager_test.cc collective/faults_test.cc collective/mismatch_test.cc
  collective/rounds_test.cc
  cli/plan_and_probe_test.cc cli/server_command_test.cc cli/serving_files_test.cc
  cli/up_and_status_test.cc
  failover/commands_test.cc failover/failover_test.cc failover/rejoin_test.cc
  failover/shared_hosts_test.cc failover/soak_test.cc failover/upkeep_test.cc
  failover/view_store_test.cc
  examples/examples_test.cc
  operations/limits_test.cc operations/machine_limits_test.cc operations/monitoring_test.cc
  operations/tls_test.cc operations/crowd_test.cc
  keyed/calls_test.cc keyed/checkpoints_test.cc keyed/eviction_test.cc keyed/failover_test.cc
  keyed/files_test.cc
  sampling/graph_test.cc)
# In these, no two threads share anything.
if(NOT ROWFLEET_SANITIZE STREQUAL thread)
  target_sources(rowfleet_tests PRIVATE
    base/document_test.cc base/system_memory_test.cc base/text_test.cc
    tensor/files_test.cc tensor/parts_test.cc tensor/tensor_test.cc
    kernels/compile_test.cc kernels/expression_test.cc kernels/nearest_test.cc
    kernels/optimizers_test.cc
    partition/balance_test.cc partition/edge_list_test.cc partition/graph_partition_test.cc
    partition/network_test.cc partition/part_config_test.cc partition/partition_book_test.cc
    partition/placement_test.cc partition/policy_test.cc
    sampling/hop_sampler_test.cc net/copy_placement_test.cc
    net/authenticator_test.cc net/fleet_config_test.cc net/rows_codec_test.cc
    collective/plan_test.cc
    server/dedup_table_test.cc server/matchmaker_test.cc server/membership_test.cc server/sync_step_buffer_test.cc
    server/replication/model.cc server/replication/random_faults_test.cc
    server/replication/scenarios_test.cc server/replication/simulator.cc
    client/launcher_env_test.cc cli/launch_test.cc fuzz/corpus_test.cc fuzz/targets.cc
    operations/old_kernel_test.cc)
endif()
target_link_libraries(rowfleet_tests PRIVATE
  rowfleet::client rowfleet::planning rowfleet::server rowfleet::gpu rowfleet_stock_stubs
  GTest::gmock hwy::hwy nlohmann_json::nlohmann_json)
target_compile_definitions(rowfleet_tests PRIVATE ROWFLEET_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Optimising the tests themselves takes longer than it saves.
target_compile_options(rowfleet_tests PRIVATE -O1 -Wno-sign-compare)
add_dependencies(rowfleet_tests
  rowfleet test_actor quick_start link_prediction example_plugin fast_math_plugin stale_plugin)
# Architectures that are all "-real", or "native", leave no PTX to read.
if(ROWFLEET_HAVE_CUDA AND NOT CMAKE_CUDA_ARCHITECTURES MATCHES "^(native|([^;]+-real;?)+)$")
  target_sources(rowfleet_tests PRIVATE kernels/ptx_test.cc)
  target_compile_definitions(rowfleet_tests PRIVATE
    ROWFLEET_GPU_LIBRARY="$<TARGET_FILE:rowfleet_gpu>")
endif()

# A soak keeps a dozen processes busy. Under ThreadSanitizer that starves any test beside it.
set(soaks_run_alone OFF)
if(ROWFLEET_SANITIZE STREQUAL thread)
  set(soaks_run_alone ON)
endif()
set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
gtest_discover_tests(rowfleet_tests TEST_FILTER "-DISABLED_*:Soak.*" ${discovery})
gtest_discover_tests(rowfleet_tests TEST_FILTER "Soak.*" ${discovery} RUN_SERIAL ${soaks_run_alone})

if(ROWFLEET_HAVE_CUDA AND NOT ROWFLEET_SANITIZE)
  # It has the driver's name, so it is kept out of the folder where other programs look.
  add_library(fake_cuda SHARED support/fake_cuda.cc)
  set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fake_cuda)
  target_link_libraries(fake_cuda PUBLIC rowfleet::kernels CUDA::toolkit)
  add_executable(cuda_runtime_tests
    kernels/cuda_runtime_test.cc ../kernels/gpu/cuda_context.cc ../kernels/gpu/cuda_runtime.cc)
  target_link_libraries(cuda_runtime_tests PRIVATE fake_cuda GTest::gmock_main ${CMAKE_DL_LIBS})
  add_dependencies(rowfleet_tests cuda_runtime_tests)
  gtest_discover_tests(cuda_runtime_tests ${discovery})
endif()

if(ROWFLEET_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer fuzz/fuzzer.cc fuzz/targets.cc)
  target_link_libraries(fuzzer PRIVATE rowfleet::planning rowfleet::server)
  target_compile_definitions(fuzzer PRIVATE ROWFLEET_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
elseif(NOT ROWFLEET_SANITIZE)
  # Compiled here too, so that the linter knows how.
  add_library(fuzzer OBJECT fuzz/fuzzer.cc)
  target_link_libraries(fuzzer PRIVATE rowfleet::base)
  add_library(install_consumer OBJECT install/consumer.cc)
  target_link_libraries(install_consumer PRIVATE rowfleet::client rowfleet::planning rowfleet::server)
  add_test(NAME Install.AUsersProjectFindsAndLinksTheLibraries
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/run ${PROJECT_BINARY_DIR})
endif()
