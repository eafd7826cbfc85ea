// A Device is where a table's rows live, with the kernels that run there: the CPU, or one GPU
// (gpu/). The server applies pushes, serves pulls and reduces through this interface.
//
// Threads: any thread may call any method, except that two updates of one table must not run at
// once.
//
// Invariants: every back end gives the same bits. After an error other than DeviceFault(), no array
// has changed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/thread_pool.h"
#include "kernels/lookup.h"
#include "kernels/reduce.h"
#include "kernels/update.h"

namespace rowfleet {

// The error of a device that has failed, and has lost all that it held. Clients see DATA_LOSS. A
// server tells it from other errors with that code by IsDeviceFault(), and hands over to a backup.
absl::Status DeviceFault(std::string_view message);
bool IsDeviceFault(const absl::Status& status);

class Device {
 public:
  virtual ~Device() = default;

  // "cpu" or "cuda:N".
  virtual std::string name() const = 0;
  bool is_host() const { return name() == "cpu"; }

  // Returns zeroed memory on this device, for the arrays that the methods below take.
  virtual absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) = 0;

  // Fills all of `target` from host memory. No other thread may be using `target` yet.
  virtual absl::Status Fill(const RowArray& target, const std::byte* rows) = 0;

  // Within this device, and after every earlier update.
  virtual absl::Status Copy(const std::byte* from, size_t bytes, std::byte* to) = 0;

  // Every later call sees the result.
  virtual absl::Status Apply(const Update& update) = 0;

  // May run during an update, and sees whole rows. ABORTED if a row was rewritten so often that it
  // could not be read.
  virtual absl::Status Fetch(const Lookup& lookup) = 0;

  // See gather.h.
  virtual absl::StatusOr<int64_t> CountNonzero(const RowArray& source) = 0;

  virtual absl::Status Reduce(const Reduction& reduction) = 0;
};

// `pool` must outlive the device.
std::unique_ptr<Device> MakeCpuDevice(ThreadPool& pool);

// A device as users name it: "cpu", "cuda:N", or "cuda", which leaves the choice to the server.
struct DeviceName {
  static absl::StatusOr<DeviceName> Parse(std::string_view text);

  bool gpu = false;
  std::optional<int> index = {};
};

}  // namespace rowfleet
