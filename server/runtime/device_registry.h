#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/mutex.h"
#include "kernels/device.h"

namespace rowfleet {

// The CPU, and each GPU from the first time that it is asked for. Thread-safe.
class DeviceRegistry {
 public:
  using GpuOpener = std::function<absl::StatusOr<std::unique_ptr<Device>>(int index)>;

  // `usual` is the server's --device. `pool` must outlive this object.
  DeviceRegistry(std::string usual, ThreadPool& pool)
      : usual_(std::move(usual)), cpu_(MakeCpuDevice(pool)) {}

  // Opens the device that a TableSpec names. The device lives as long as this registry.
  absl::StatusOr<Device*> Open(const std::string& name);

  // Replaces CUDA for the whole process, and null restores it. No server may be running.
  static void SetGpuOpenerForTest(GpuOpener opener);

 private:
  const std::string usual_;
  const std::unique_ptr<Device> cpu_;
  Mutex mutex_;
  std::map<int, std::unique_ptr<Device>> gpus_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
