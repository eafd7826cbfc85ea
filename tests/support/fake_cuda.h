// Stands in for CUDA's runtime and driver, as NVIDIA's documents describe them. It runs nothing,
// and notes which GPU each call would have gone to. It lacks the calls that change a thread's or a
// GPU's settings for good, or that wait for a stream by spinning, so code that makes one will not
// link.
#pragma once

#include <cuda_runtime_api.h>

#include <set>
#include <vector>

namespace rowfleet {

// For one thread at a time.
struct FakeCuda {
  static FakeCuda& Get();

  int driver_version = CUDART_VERSION;
  cudaComputeMode compute_mode = cudaComputeModeDefault;  // In any other, no context can be made.
  cudaError_t allocation_result = cudaSuccess;
  cudaError_t launch_result = cudaSuccess;

  std::vector<int> context_stack;  // The thread's, by GPU. The last is current.
  std::set<int> gpus_with_a_context;
  std::set<int> gpus_called;
  int sleeping_waits = 0;
  int spinning_waits = 0;
};

}  // namespace rowfleet
