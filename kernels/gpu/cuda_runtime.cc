#include <cuda_runtime_api.h>

#include "base/mutex.h"
#include "base/status.h"
#include "kernels/device.h"
#include "kernels/gpu/cuda_context.h"
#include "kernels/gpu/cuda_launch.h"

namespace rowfleet::gpu {
namespace {

// Makes calls to CUDA's runtime on the context's GPU, and leaves the thread's own GPU current.
template <typename Call>
cudaError_t CallOn(const CudaContext& context, Call call) {
  const CudaContext::Scope scope(context);
  return scope.entered() ? call() : cudaErrorDeviceUninitialized;
}

class CudaRuntime final : public Runtime {
 public:
  CudaRuntime(int index, CudaContext context) : index_(index), context_(context) {}

  std::string name() const override { return Cat("cuda:", index_); }

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(Memory memory, size_t bytes) override {
    void* taken = nullptr;
    bytes = std::max<size_t>(bytes, 1);
    const cudaError_t error = CallOn(context_, [&] {
      return memory == Memory::kGpu ? cudaMalloc(&taken, bytes) : cudaMallocHost(&taken, bytes);
    });
    if (error == cudaErrorMemoryAllocation) return Refusal(memory, bytes);
    Check(error, "taking memory");
    if (error != cudaSuccess) return status();
    const auto release = [memory, context = context_](std::byte* old) {
      CallOn(context, [&] {
        cudaDeviceSynchronize();
        return memory == Memory::kGpu ? cudaFree(old) : cudaFreeHost(old);
      });
    };
    return std::shared_ptr<std::byte>(static_cast<std::byte*>(taken), release);
  }

  std::unique_ptr<Stream> NewStream() override;

  size_t SortScratchBytes(size_t count, int bits) override {
    Sort sort{count, bits};
    Check(CallOn(context_, [&] { return SortOnCuda(sort, nullptr); }), "sizing a sort");
    return sort.scratch_bytes;
  }

  absl::Status status() const override {
    MutexLock lock(mutex_);
    return status_;
  }

  const CudaContext& context() const { return context_; }

  void Check(cudaError_t error, const char* doing) {
    if (error == cudaSuccess) return;
    MutexLock lock(mutex_);
    status_.Update(DeviceFault(Cat(name(), " failed while ", doing,
                                   ", and the rows on it are lost: ", cudaGetErrorString(error))));
  }

 private:
  absl::Status Refusal(Memory memory, size_t bytes) const {
    cudaGetLastError();  // Or CUB would take it for its own.
    if (memory == Memory::kPinned) {
      return ResourceExhausted("the system refused to pin ", FormatBytes(bytes), " for ", name());
    }
    size_t free = 0;
    size_t total = 0;
    CallOn(context_, [&] { return cudaMemGetInfo(&free, &total); });
    return ResourceExhausted("it needs ", FormatBytes(bytes), " on ", name(), ", which has ",
                             FormatBytes(free), " free of ", FormatBytes(total));
  }

  const int index_;
  const CudaContext context_;
  mutable Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

class CudaStream final : public Stream {
 public:
  explicit CudaStream(CudaRuntime& runtime) : runtime_(runtime) {
    Do("making a stream",
       [&] { return cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking); });
    Do("making an event",
       [&] { return cudaEventCreateWithFlags(&event_, cudaEventDisableTiming); });
    Do("making an event", [&] {
      return cudaEventCreateWithFlags(&finished_, cudaEventDisableTiming | cudaEventBlockingSync);
    });
  }

  ~CudaStream() override {
    CallOn(runtime_.context(), [&] {
      if (finished_ != nullptr) cudaEventDestroy(finished_);
      if (event_ != nullptr) cudaEventDestroy(event_);
      return stream_ == nullptr ? cudaSuccess : cudaStreamDestroy(stream_);
    });
  }

  void Copy(const std::byte* from, size_t bytes, std::byte* to) override {
    Do("copying", [&] { return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_); });
  }

  void Zero(std::byte* memory, size_t bytes) override {
    Do("clearing memory", [&] { return cudaMemsetAsync(memory, 0, bytes, stream_); });
  }

  void Run(const Launch& launch) override {
    Do("starting a kernel", [&] { return LaunchOnCuda(launch, stream_); });
  }

  void Run(const Sort& sort) override {
    Do("sorting", [this, copy = sort]() mutable { return SortOnCuda(copy, stream_); });
  }

  // A wait is for what the event holds when the wait is queued, so one event serves them all.
  void Follow(Stream& other) override {
    cudaStream_t leader = static_cast<CudaStream&>(other).stream_;
    Do("ordering streams", [&] { return cudaEventRecord(event_, leader); });
    Do("ordering streams", [&] { return cudaStreamWaitEvent(stream_, event_); });
  }

  // A wait for this event sleeps. cudaStreamSynchronize() spins, unless a flag is set for the whole
  // GPU, and such flags belong to the embedding program.
  void Finish() override {
    Do("running", [&] { return cudaEventRecord(finished_, stream_); });
    Do("running", [&] { return cudaEventSynchronize(finished_); });
  }

 private:
  // After a failure nothing more is queued, as its inputs may not have been made.
  template <typename Call>
  void Do(const char* doing, Call call) {
    if (runtime_.status().ok()) runtime_.Check(CallOn(runtime_.context(), call), doing);
  }

  CudaRuntime& runtime_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
  cudaEvent_t finished_ = nullptr;
};

std::unique_ptr<Stream> CudaRuntime::NewStream() { return std::make_unique<CudaStream>(*this); }

// A first launch shows whether the build has code for the GPU.
cudaError_t TryALaunch() {
  void* memory = nullptr;
  cudaError_t error = cudaMalloc(&memory, sizeof(Position));
  if (error == cudaSuccess) {
    error = LaunchOnCuda(NumberLaunch{1, static_cast<Position*>(memory)}, nullptr);
    cudaFree(memory);
  }
  if (error != cudaSuccess) cudaGetLastError();
  return error;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Runtime>> OpenCuda(int index) {
  const auto absent = [index](const auto&... why) {
    return FailedPrecondition("cannot use cuda:", index, ": ", why...);
  };
  const absl::StatusOr<CudaContext> context = CudaContext::Open(index);
  if (!context.ok()) return absent(context.status().message());
  const cudaError_t error = CallOn(*context, TryALaunch);
  if (error == cudaErrorNoKernelImageForDevice) {
    return absent("this build has no code for it; build with its architecture in CUDAARCHS");
  }
  if (error != cudaSuccess) return absent(cudaGetErrorString(error));
  return std::make_unique<CudaRuntime>(index, *context);
}

}  // namespace rowfleet::gpu
