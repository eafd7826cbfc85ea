add_executable(quick_start quick_start.cc)
target_link_libraries(quick_start PRIVATE rowfleet::client)

add_executable(link_prediction link_prediction/graph.cc link_prediction/main.cc)
target_link_libraries(link_prediction PRIVATE rowfleet::client rowfleet::planning)

add_library(example_plugin MODULE plugin.cc)
target_link_libraries(example_plugin PRIVATE rowfleet::plugin)
