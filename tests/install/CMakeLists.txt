# A user's project: it sees only what was installed.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)
find_package(rowfleet REQUIRED)
add_executable(consumer consumer.cc)
target_link_libraries(consumer PRIVATE rowfleet::client rowfleet::planning rowfleet::server)
add_library(plugin MODULE ../../examples/plugin.cc)
target_link_libraries(plugin PRIVATE rowfleet::plugin)
