#include <cuda_runtime_api.h>

#include "base/mutex.h"
#include "base/status.h"
#include "kernels/device.h"
#include "kernels/gpu/cuda_launch.h"

namespace rowfleet::gpu {
namespace {

class CudaRuntime final : public Runtime {
 public:
  explicit CudaRuntime(int index) : index_(index) {}

  std::string name() const override { return Cat("cuda:", index_); }

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(Memory memory, size_t bytes) override {
    void* taken = nullptr;
    bytes = std::max<size_t>(bytes, 1);
    Select();
    const cudaError_t error =
        memory == Memory::kGpu ? cudaMalloc(&taken, bytes) : cudaMallocHost(&taken, bytes);
    if (error == cudaErrorMemoryAllocation) return Refusal(memory, bytes);
    Check(error, "taking memory");
    if (error != cudaSuccess) return status();
    return std::shared_ptr<std::byte>(static_cast<std::byte*>(taken),
                                      [memory, index = index_](std::byte* old) {
                                        cudaSetDevice(index);
                                        cudaDeviceSynchronize();
                                        (memory == Memory::kGpu ? cudaFree : cudaFreeHost)(old);
                                      });
  }

  std::unique_ptr<Stream> NewStream() override;

  size_t SortScratchBytes(size_t count, int bits) override {
    Sort sort{count, bits};
    Select();
    Check(SortOnCuda(sort, nullptr), "sizing a sort");
    return sort.scratch_bytes;
  }

  absl::Status status() const override {
    MutexLock lock(mutex_);
    return status_;
  }

  // The current GPU is a property of each thread.
  void Select() { Check(cudaSetDevice(index_), "selecting it"); }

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
    cudaMemGetInfo(&free, &total);
    return ResourceExhausted("it needs ", FormatBytes(bytes), " on ", name(), ", which has ",
                             FormatBytes(free), " free of ", FormatBytes(total));
  }

  const int index_;
  mutable Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

class CudaStream final : public Stream {
 public:
  explicit CudaStream(CudaRuntime& runtime) : runtime_(runtime) {
    runtime_.Select();
    runtime_.Check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "making a stream");
    runtime_.Check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "making an event");
  }

  ~CudaStream() override {
    if (event_ != nullptr) cudaEventDestroy(event_);
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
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

  void Finish() override {
    Do("running", [&] { return cudaStreamSynchronize(stream_); });
  }

 private:
  // After a failure nothing more is queued, as its inputs may not have been made.
  template <typename Call>
  void Do(const char* doing, Call call) {
    runtime_.Select();
    if (runtime_.status().ok()) runtime_.Check(call(), doing);
  }

  CudaRuntime& runtime_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t event_ = nullptr;
};

std::unique_ptr<Stream> CudaRuntime::NewStream() { return std::make_unique<CudaStream>(*this); }

}  // namespace

absl::StatusOr<std::unique_ptr<Runtime>> OpenCuda(int index) {
  const auto absent = [index](const auto&... why) {
    return FailedPrecondition("cannot use cuda:", index, ": ", why...);
  };
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return absent("this host has no NVIDIA driver");
  }
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    return absent(cudaGetErrorString(error), " (the driver is for CUDA ", driver / 1000,
                  ", and this build for CUDA ", CUDART_VERSION / 1000, ")");
  }
  if (index >= count) return absent("this process sees ", count, count == 1 ? " GPU" : " GPUs");
  // A first launch shows whether the build has code for the GPU.
  void* memory = nullptr;
  cudaError_t error = cudaSetDevice(index);
  if (error == cudaSuccess) error = cudaMalloc(&memory, sizeof(Position));
  if (error == cudaSuccess) {
    error = LaunchOnCuda(NumberLaunch{1, static_cast<Position*>(memory)}, nullptr);
    cudaFree(memory);
  }
  if (error != cudaSuccess) {
    cudaGetLastError();
    return absent(cudaGetErrorString(error));
  }
  return std::make_unique<CudaRuntime>(index);
}

}  // namespace rowfleet::gpu
