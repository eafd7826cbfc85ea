add_executable(kernel_bench kernel_bench.cc)
target_link_libraries(kernel_bench PRIVATE rowfleet::net rowfleet_race)

add_executable(gpu_bench gpu_bench.cc)
target_link_libraries(gpu_bench PRIVATE rowfleet::gpu)

add_executable(apply_bench apply_bench.cc)
target_link_libraries(apply_bench PRIVATE rowfleet::server rowfleet_race)

add_executable(server_scaling server_scaling.cc)
target_link_libraries(server_scaling PRIVATE rowfleet::client rowfleet::server)

add_executable(row_call_timer row_call_timer.cc)
target_link_libraries(row_call_timer PRIVATE rowfleet::client)
