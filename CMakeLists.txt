cmake_minimum_required(VERSION 3.25)
project(rowfleet VERSION 0.1.0 LANGUAGES C CXX)

option(ROWFLEET_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(ROWFLEET_CUDA "Build GPU tables, if the CUDA Toolkit is there" ON)
option(ROWFLEET_WERROR "Treat warnings as errors" OFF)
set(ROWFLEET_SANITIZE "" CACHE STRING "The value for -fsanitize=, if any")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Cuda.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)
add_compile_definitions(ROWFLEET_VERSION="${PROJECT_VERSION}")

# A folder uses only those above it.
add_subdirectory(base)
add_subdirectory(protos)
add_subdirectory(tensor)
add_subdirectory(kernels)
add_subdirectory(partition)
add_subdirectory(net)
add_subdirectory(collective)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(cli)
if(SKBUILD)
  add_subdirectory(python)
else()
  add_subdirectory(examples)
endif()
if(NOT ROWFLEET_SANITIZE AND NOT SKBUILD)
  add_subdirectory(bench)
endif()
if(ROWFLEET_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# Most of the time of the compiler and of the linter goes into the libraries' headers, so
# neighbouring sources share one pass. Their private names must therefore differ.
foreach(target rowfleet_base rowfleet_tensor rowfleet_partition rowfleet_planning rowfleet_net
               rowfleet_collective rowfleet_server rowfleet_client rowfleet rowfleet_tests)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 10)
  endif()
endforeach()

# Optimising instrumented code takes far longer than the tests spend in these.
foreach(target rowfleet_protos rowfleet rowfleet_tests)
  if(ROWFLEET_SANITIZE AND TARGET ${target})
    target_compile_options(${target} PRIVATE -O0)
  endif()
endforeach()

include(cmake/Install.cmake)
