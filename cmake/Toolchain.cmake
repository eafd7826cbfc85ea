set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_SHARED_MODULE_PREFIX_CXX "")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# Tables are reproducible to the bit, which a fused multiply-add on only some CPUs would break.
set(cxx_options -ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(ROWFLEET_WERROR)
  list(APPEND cxx_options -Werror)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 gives these wrongly for std::string and std::optional.
  list(APPEND cxx_options -Wno-restrict -Wno-maybe-uninitialized)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>")

if(ROWFLEET_SANITIZE)
  add_compile_options(-fsanitize=${ROWFLEET_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ROWFLEET_SANITIZE})
  if(ROWFLEET_SANITIZE STREQUAL thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    add_compile_options(-Wno-tsan)  # It cannot model the fences of the sequence locks.
  endif()
endif()

find_program(ROWFLEET_CCACHE ccache)
if(ROWFLEET_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, build/wheel reuses what build/release has compiled.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${ROWFLEET_CCACHE})
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold ROWFLEET_HAVE_MOLD)
if(ROWFLEET_HAVE_MOLD)
  add_link_options(-fuse-ld=mold)
endif()
add_link_options(LINKER:--as-needed)
