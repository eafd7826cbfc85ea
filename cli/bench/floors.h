// The benchmark's baselines. A floor does the least work that moves the same rows as Rowfleet: no
// framing, checks, counters or retries. Floors prefetch as Rowfleet does, and keep their tables in
// huge pages if the system provides any.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "base/subprocess.h"
#include "base/unique_fd.h"

namespace rowfleet {

// A float32 table in this process.
class MemoryFloor {
 public:
  MemoryFloor(int64_t rows, size_t width);

  void Gather(std::span<const int64_t> ids, float* out) const;
  void Add(std::span<const int64_t> ids, const float* values);

 private:
  size_t width_;
  std::unique_ptr<float, void (*)(void*)> data_;
};

// Returns the seconds that it takes one thread to send `bytes` bytes over loopback TCP, and another
// to receive them into memory that has never been touched.
absl::StatusOr<double> TimeBareCopy(size_t bytes);

// A MemoryFloor in a second process, behind a loopback TCP socket. Rows travel in chunks,
// straight from and into the caller's buffer.
class SocketFloor {
 public:
  // Start() forks, so call it before any thread starts.
  static absl::StatusOr<SocketFloor> Start(int64_t rows, size_t width);

  absl::Status Pull(std::span<const int64_t> ids, float* out);
  absl::Status Add(std::span<const int64_t> ids, const float* values);

 private:
  SocketFloor(Subprocess server, UniqueFd socket, size_t width)
      : server_(std::move(server)), socket_(std::move(socket)), width_(width) {}

  Subprocess server_;
  UniqueFd socket_;
  size_t width_;
};

}  // namespace rowfleet
