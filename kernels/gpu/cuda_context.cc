#include "kernels/gpu/cuda_context.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "base/status.h"

namespace rowfleet::gpu {
namespace {

// The driver's own functions, for what the runtime cannot do. They are looked up and not linked, so
// that the same program starts on a host with no driver.
struct Driver {
  static const Driver& Get() {
    static const Driver driver;
    return driver;
  }

  template <typename Function>
  Function* Find(const char* name) const {
    return library == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(library, name));
  }

  bool found() const { return get_device && retain && push && pop; }

  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  decltype(cuDeviceGet)* get_device = Find<decltype(cuDeviceGet)>("cuDeviceGet");
  decltype(cuDevicePrimaryCtxRetain)* retain =
      Find<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  decltype(cuCtxPushCurrent)* push = Find<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent_v2");
  decltype(cuCtxPopCurrent)* pop = Find<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent_v2");
};

absl::Status CheckDriver() {
  int version = 0;
  if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0 || !Driver::Get().found()) {
    return FailedPrecondition("this host has no NVIDIA driver");
  }
  constexpr int kBuiltFor = CUDART_VERSION / 1000;
  if (version / 1000 >= kBuiltFor) return absl::OkStatus();
  const char* const needed = kBuiltFor == 12   ? "driver 525 or later"
                             : kBuiltFor == 13 ? "driver 580 or later"
                                               : "a newer driver";
  return FailedPrecondition("the NVIDIA driver is for CUDA ", version / 1000, ".",
                            version % 1000 / 10, ", and this build for CUDA ", kBuiltFor,
                            "; install ", needed,
                            version >= 12000 ? ", or build Rowfleet with the driver's CUDA" : "");
}

absl::Status WhyNoContext(int index, cudaError_t error) {
  int mode = cudaComputeModeDefault;
  cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, index);
  cudaGetLastError();  // Or the embedding program would take it for its own.
  if (mode == cudaComputeModeDefault) return FailedPrecondition(cudaGetErrorString(error));
  const char* const admits = mode == cudaComputeModeProhibited
                                 ? "no process; "
                                 : "only one process; give each server a GPU to itself, or ";
  return FailedPrecondition(cudaGetErrorString(error), ". Its compute mode admits ", admits,
                            "have root run `nvidia-smi --compute-mode=DEFAULT`");
}

}  // namespace

CudaContext::Scope::Scope(const CudaContext& context)
    : entered_(Driver::Get().push(context.context_) == CUDA_SUCCESS) {}

CudaContext::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (entered_) Driver::Get().pop(&popped);
}

absl::StatusOr<CudaContext> CudaContext::Open(int index) {
  RF_RETURN_IF_ERROR(CheckDriver());
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    return FailedPrecondition(cudaGetErrorString(error));
  }
  if (index >= count) {
    return FailedPrecondition("this process sees ", count, count == 1 ? " GPU" : " GPUs");
  }
  // With no flags, it leaves the GPU's scheduling as an embedding program has set it.
  if (const cudaError_t error = cudaInitDevice(index, 0, 0); error != cudaSuccess) {
    return WhyNoContext(index, error);
  }
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUresult result = Driver::Get().get_device(&device, index);
  if (result == CUDA_SUCCESS) result = Driver::Get().retain(&context, device);
  if (result != CUDA_SUCCESS) {
    return FailedPrecondition("the driver gave error ", static_cast<int>(result),
                              " for its context");
  }
  return CudaContext(context);
}

}  // namespace rowfleet::gpu
