rowfleet_library(base
  SOURCES cgroup.cc checksum.cc document.cc file.cc log.cc log_queue.cc subprocess.cc
          system_limits.cc system_memory.cc text.cc text_file.cc thread.cc thread_pool.cc
  PUBLIC absl::status absl::statusor absl::strings Threads::Threads
         $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
  PRIVATE Iconv::Iconv absl::str_format spdlog::spdlog ${ROWFLEET_YAML})
# So that only programs which read documents need yaml-cpp.
set_source_files_properties(document.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
