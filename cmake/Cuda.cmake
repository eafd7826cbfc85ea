# Sets ROWFLEET_HAVE_CUDA, and if it is true, sets up the compiler.
set(ROWFLEET_HAVE_CUDA OFF)
if(ROWFLEET_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(NOT ROWFLEET_CUDA OR NOT CMAKE_CUDA_COMPILER)
  return()
endif()

execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_version)
if(NOT nvcc_version MATCHES "release ([0-9]+)\\." OR CMAKE_MATCH_1 LESS 12)
  message(WARNING "${CMAKE_CUDA_COMPILER} is older than CUDA 12, so GPU tables are left out")
  return()
endif()

# Machine code for all three, and PTX, which later GPUs compile for themselves. CMake reads CUDAARCHS
# only if the variable is unset.
if("$ENV{CUDAARCHS}" STREQUAL "")
  set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "The GPUs to compile for")
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(ROWFLEET_HAVE_CUDA ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})

# CMake 3.25.1 does not know that nvcc has C++20.
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
set(CMAKE_CUDA_STANDARD 20)

# The first four keep the bits of the CPU. The PTX is left as text, for a test that reads it.
string(APPEND CMAKE_CUDA_FLAGS " --fmad=false --ftz=false --prec-div=true --prec-sqrt=true"
       " --expt-relaxed-constexpr -Xfatbin=-compress=false")
if(ROWFLEET_WERROR)
  string(APPEND CMAKE_CUDA_FLAGS " --Werror=all-warnings")
endif()
