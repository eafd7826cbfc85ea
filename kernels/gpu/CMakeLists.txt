# A library of its own, so that only servers link CUDA.
rowfleet_library(gpu
  SOURCES gpu_device.cc update_plan.cc warm_up.cc workspace.cc
  PUBLIC rowfleet::kernels)

if(ROWFLEET_HAVE_CUDA)
  target_sources(rowfleet_gpu PRIVATE cuda_context.cc cuda_launch.cu cuda_runtime.cc cuda_sort.cu)
  target_link_libraries(rowfleet_gpu PRIVATE CUDA::cudart_static)
  # Compiled here too, so that the linter knows how.
  add_library(rowfleet_no_cuda OBJECT no_cuda.cc)
  target_link_libraries(rowfleet_no_cuda PRIVATE rowfleet::kernels)
else()
  target_sources(rowfleet_gpu PRIVATE no_cuda.cc)
endif()
