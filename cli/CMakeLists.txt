add_library(rowfleet_race STATIC bench/interleaved_timer.cc)
target_link_libraries(rowfleet_race PUBLIC rowfleet::base)

add_executable(rowfleet
  main.cc flags/checkpoint_flags.cc flags/compose_flags.cc flags/fleet_file.cc flags/fleet_flags.cc
  flags/launch_flags.cc flags/partition_flags.cc flags/planning_flags.cc table_entry.cc
  planning/balance_command.cc planning/partition_command.cc planning/placement_command.cc
  planning/placement_plan.cc server_command.cc
  coordinator_command.cc probe_command.cc health_command.cc supervisor.cc fleet_snapshot.cc
  up_command.cc checkpoint_command.cc export_command.cc import_command.cc serve_arguments.cc
  original_order.cc verify_command.cc
  compose/compose_command.cc compose/fleet_files.cc compose/monitoring_files.cc
  status/activity.cc status/report.cc status/status_command.cc
  launch/agent.cc launch/job_plan.cc launch/launch_command.cc launch/agent_protocol.cc
  launch/launch.cc launch/node_resources.cc launch/piped_process.cc launch/slurm_job.cc
  launch/slurm_launch.cc
  bench/backups.cc bench/bench_command.cc bench/floors.cc bench/bench_fleet.cc
  bench/crowd.cc bench/report.cc bench/saves.cc)
target_link_libraries(rowfleet PRIVATE
  rowfleet::client rowfleet::planning rowfleet::server absl::flat_hash_set absl::str_format
  absl::synchronization CLI11::CLI11 rowfleet_race)
install(TARGETS rowfleet COMPONENT program)
