rowfleet_library(kernels
  SOURCES device.cc gather.cc initialize.cc key_index.cc lookup.cc nearest.cc pull_rule.cc
          reduce.cc update.cc update_rule.cc
          expression/compile.cc expression/functions.cc expression/graph.cc expression/run.cc
          expression/scope.cc expression/tokens.cc
  PUBLIC rowfleet::tensor
  PRIVATE hwy::hwy)

# None of these changes a result. They let the compiler vectorise sqrt and selections.
target_compile_options(rowfleet_kernels PRIVATE -fno-math-errno -fno-trapping-math)
if(ROWFLEET_SANITIZE)
  # Instrumented vector code is slow to compile, and the release build tests every set.
  target_compile_definitions(rowfleet_kernels PUBLIC HWY_COMPILE_ONLY_STATIC)
endif()

add_subdirectory(gpu)
