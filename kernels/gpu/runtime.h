// The little of CUDA that the GPU back end uses. The tests have a second one that runs on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/gpu/launches.h"

namespace rowfleet::gpu {

// A stable sort by row. The pointers are to GPU memory.
struct Sort {
  size_t count;
  int bits;  // No row has a higher one set.
  const LocalRow* rows;
  const Position* order;
  LocalRow* sorted_rows;
  Position* sorted_order;
  std::byte* scratch;
  size_t scratch_bytes;
};

// Work that runs in order, at some time after it is queued. A failure shows in the runtime's
// status. For one thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  // Between GPU memory and pinned memory, or within the GPU.
  virtual void Copy(const std::byte* from, size_t bytes, std::byte* to) = 0;
  virtual void Zero(std::byte* memory, size_t bytes) = 0;
  virtual void Run(const Launch& launch) = 0;
  virtual void Run(const Sort& sort) = 0;

  // What is queued from now on runs after what `other` has now. It counts as a use of both.
  virtual void Follow(Stream& other) = 0;

  // Waits for all that is queued.
  virtual void Finish() = 0;
};

// One GPU. Thread-safe.
class Runtime {
 public:
  enum class Memory { kGpu, kPinned };

  virtual ~Runtime() = default;

  virtual std::string name() const = 0;

  // Uninitialised, at a multiple of 256 bytes. Freeing it first waits for all streams.
  virtual absl::StatusOr<std::shared_ptr<std::byte>> Allocate(Memory memory, size_t bytes) = 0;

  // The runtime outlives it.
  virtual std::unique_ptr<Stream> NewStream() = 0;

  virtual size_t SortScratchBytes(size_t count, int bits) = 0;

  // A DeviceFault(), for good, once any work has failed.
  virtual absl::Status status() const = 0;
};

// An error that says why, if there is no such GPU, no driver, or no CUDA in this build.
absl::StatusOr<std::unique_ptr<Runtime>> OpenCuda(int index);

}  // namespace rowfleet::gpu
