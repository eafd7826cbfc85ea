#include "tests/support/fake_cuda.h"

#include <cuda.h>

#include <array>

#include "kernels/gpu/cuda_launch.h"

struct CUctx_st {
  int gpu;
};

struct CUevent_st {
  unsigned flags;
};

namespace {

std::array<CUctx_st, 2> contexts = {{{0}, {1}}};

rowfleet::FakeCuda& Fake() { return rowfleet::FakeCuda::Get(); }

// On a thread with no context, the runtime makes GPU 0's and leaves it current.
cudaError_t Call(cudaError_t result = cudaSuccess) {
  if (Fake().context_stack.empty()) Fake().context_stack.push_back(0);
  Fake().gpus_with_a_context.insert(Fake().context_stack.back());
  Fake().gpus_called.insert(Fake().context_stack.back());
  return result;
}

}  // namespace

namespace rowfleet {

FakeCuda& FakeCuda::Get() {
  static FakeCuda fake;
  return fake;
}

cudaError_t gpu::LaunchOnCuda(const Launch&, cudaStream_t) { return Call(Fake().launch_result); }
cudaError_t gpu::SortOnCuda(Sort&, cudaStream_t) { return Call(); }

}  // namespace rowfleet

// The names, and the names of the parameters, are NVIDIA's.
// NOLINTBEGIN(readability-*)
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  Fake().gpus_with_a_context.insert(device);
  *context = &contexts.at(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  Fake().context_stack.push_back(context->gpu);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext*) {
  Fake().context_stack.pop_back();
  return CUDA_SUCCESS;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = Fake().driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = contexts.size();
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  if (attribute != cudaDevAttrComputeMode) return cudaErrorInvalidValue;
  *value = Fake().compute_mode;
  return cudaSuccess;
}

cudaError_t cudaInitDevice(int device, unsigned, unsigned flags) {
  if (flags != 0) return cudaErrorInvalidValue;
  if (Fake().compute_mode != cudaComputeModeDefault) return cudaErrorDevicesUnavailable;
  Fake().gpus_with_a_context.insert(device);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{flags};
  return Call();
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return Call();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  ++((event->flags & cudaEventBlockingSync) != 0 ? Fake().sleeping_waits : Fake().spinning_waits);
  return Call();
}

cudaError_t cudaDeviceSynchronize() {
  ++Fake().spinning_waits;
  return Call();
}

const char* cudaGetErrorString(cudaError_t) { return "CUDA's words"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaMalloc(void**, size_t) { return Call(Fake().allocation_result); }
cudaError_t cudaMallocHost(void**, size_t) { return Call(Fake().allocation_result); }
cudaError_t cudaFree(void*) { return Call(); }
cudaError_t cudaFreeHost(void*) { return Call(); }
cudaError_t cudaMemGetInfo(size_t*, size_t*) { return Call(); }
cudaError_t cudaMemcpyAsync(void*, const void*, size_t, cudaMemcpyKind, cudaStream_t) {
  return Call();
}
cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t) { return Call(); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  *stream = cudaStreamPerThread;
  return Call();
}
cudaError_t cudaStreamDestroy(cudaStream_t) { return Call(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return Call(); }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return Call(); }
// NOLINTEND(readability-*)
