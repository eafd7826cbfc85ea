// The least work that moves the same rows: no framing, no checks, no counters, no retries. They
// prefetch as the product does, and their tables are in huge pages where the system gives any.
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

// The seconds that it takes one thread to send so many bytes over loopback TCP, and another to
// receive them into memory that has never been touched.
absl::StatusOr<double> TimeBareCopy(size_t bytes);

// A MemoryFloor in a second process, behind a loopback TCP socket. Rows travel in chunks,
// straight from and into the caller's buffer.
class SocketFloor {
 public:
  // It forks, so call it before any thread starts.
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
