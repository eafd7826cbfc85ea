// Memory for outgoing messages. Fresh memory costs a page fault for every 4 KiB, which is slower
// than the socket, and a library may not tune its host's malloc, so buffers are kept.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/mutex.h"

namespace rowfleet {

class BufferPool;

// Uninitialised bytes, which go back to their pool when the Buffer is destroyed, on any thread.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t capacity);  // From no pool.
  Buffer(Buffer&&) = default;
  Buffer& operator=(Buffer&&) = default;
  ~Buffer();

  std::byte* data() const { return bytes_.get(); }
  size_t capacity() const { return capacity_; }

 private:
  friend class BufferPool;

  std::unique_ptr<std::byte[]> bytes_;
  size_t capacity_ = 0;
  std::shared_ptr<BufferPool> pool_;
};

// Thread-safe. Always held by a shared_ptr, because gRPC may hold a buffer past its owner's end.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  explicit BufferPool(size_t max_idle_bytes = 16 << 20) : max_idle_bytes_(max_idle_bytes) {}

  Buffer Take(size_t bytes);

 private:
  friend class Buffer;

  void GiveBack(Buffer buffer);

  const size_t max_idle_bytes_;
  Mutex mutex_;
  std::vector<Buffer> idle_ ABSL_GUARDED_BY(mutex_);  // The most recently used comes last.
  size_t idle_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace rowfleet
