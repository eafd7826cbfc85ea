#include "server/runtime/device_registry.h"

#include "base/status.h"
#include "base/thread.h"
#include "kernels/gpu/gpu_device.h"

namespace rowfleet {
namespace {

DeviceRegistry::GpuOpener& TestOpener() {
  static DeviceRegistry::GpuOpener opener;
  return opener;
}

absl::StatusOr<std::unique_ptr<Device>> OpenGpu(int index) {
  if (TestOpener() != nullptr) return TestOpener()(index);
  RF_ASSIGN_OR_RETURN(std::unique_ptr<gpu::Runtime> runtime, gpu::OpenCuda(index));
  return MakeGpuDevice(std::move(runtime));
}

}  // namespace

void DeviceRegistry::SetGpuOpenerForTest(GpuOpener opener) { TestOpener() = std::move(opener); }

absl::StatusOr<Device*> DeviceRegistry::Open(const std::string& name) {
  RF_ASSIGN_OR_RETURN(const DeviceName usual, DeviceName::Parse(usual_));
  RF_ASSIGN_OR_RETURN(const DeviceName wanted, DeviceName::Parse(name.empty() ? usual_ : name));
  if (!wanted.gpu) return cpu_.get();
  const int index = wanted.index.value_or(usual.index.value_or(0));
  MutexLock lock(mutex_);
  if (!gpus_.contains(index)) {
    // The GPU is opened on another thread, as the caller may have a current GPU of its own.
    std::unique_ptr<Device> gpu;
    absl::Status status;
    const auto open = [&] {
      RF_ASSIGN_OR_RETURN(gpu, OpenGpu(index));
      return absl::OkStatus();
    };
    RF_ASSIGN_OR_RETURN(std::thread opener,
                        StartThread("opening a GPU", [&] { status = CatchExceptions(open); }));
    opener.join();
    RF_RETURN_IF_ERROR(status);
    gpus_[index] = std::move(gpu);
  }
  return gpus_[index].get();
}

}  // namespace rowfleet
