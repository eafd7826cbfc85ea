add_library(rowfleet_race STATIC bench/race.cc)
target_link_libraries(rowfleet_race PUBLIC rowfleet::base)

add_executable(rowfleet
  coordinator_command.cc main.cc server_command.cc status_command.cc supervisor.cc survey.cc
  up_command.cc verify_command.cc
  bench/backups.cc bench/bench_command.cc bench/floors.cc bench/own_fleet.cc bench/report.cc)
target_link_libraries(rowfleet PRIVATE
  rowfleet::client rowfleet::server absl::str_format absl::synchronization CLI11::CLI11
  rowfleet_race nlohmann_json::nlohmann_json)
install(TARGETS rowfleet)
