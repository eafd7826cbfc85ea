// A CudaContext is a GPU's primary context: the one that CUDA's runtime uses, and that an embedding
// program shares. Calls to the runtime go to that GPU while a Scope exists on the calling thread.
//
// It takes the place of cudaSetDevice(), which cannot be undone on a thread that had no context:
// going back to device 0 would make a context there, and take some of that GPU's memory.
//
// Threads: any thread may use it. It may be copied, and is good until the process ends.
#pragma once

#include <cuda.h>

#include "absl/status/statusor.h"

namespace rowfleet::gpu {

class CudaContext {
 public:
  // Makes a context current, and then gives the thread back the one that it had, or none.
  class Scope {
   public:
    explicit Scope(const CudaContext& context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    // If it is false, calls to the runtime would go to the caller's GPU.
    bool entered() const { return entered_; }

   private:
    const bool entered_;
  };

  // The error says why the GPU cannot be used, and what to do about it.
  static absl::StatusOr<CudaContext> Open(int index);

 private:
  explicit CudaContext(CUcontext context) : context_(context) {}

  CUcontext context_;
};

}  // namespace rowfleet::gpu
