#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "kernels/gpu/runtime.h"

namespace rowfleet {

struct EmulatedGpuControls {
  size_t capacity = size_t{1} << 30;
  std::atomic<bool> failed = false;  // Set it, and the GPU has failed.
  std::atomic<int> launches = 0;
};

// Runs the GPU's own kernels on the host, a thread at a time, and as awkwardly as CUDA may: work
// is put off until something waits for it, threads run backwards, and fresh memory is not zeros.
// Under AddressSanitizer, host code that touches its memory is caught.
std::unique_ptr<gpu::Runtime> MakeEmulatedGpu(int index,
                                              std::shared_ptr<EmulatedGpuControls> controls);

}  // namespace rowfleet
