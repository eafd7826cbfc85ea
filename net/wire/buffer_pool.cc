#include "net/wire/buffer_pool.h"

#include <bit>
#include <utility>

#include "base/system_memory.h"

namespace rowfleet {
namespace {

constexpr size_t kMinPooledBytes = 32 << 10;  // malloc keeps smaller ones well enough.

}  // namespace

Buffer::Buffer(size_t capacity)
    : bytes_(std::make_unique_for_overwrite<std::byte[]>(capacity)), capacity_(capacity) {
  AdviseHugePages(bytes_.get(), capacity);
}

Buffer::~Buffer() {
  if (const std::shared_ptr<BufferPool> pool = std::move(pool_)) pool->GiveBack(std::move(*this));
}

Buffer BufferPool::Take(size_t bytes) {
  if (bytes < kMinPooledBytes || bytes > max_idle_bytes_ / 2) return Buffer(bytes);
  const size_t capacity = std::bit_ceil(bytes);
  Buffer buffer;
  {
    MutexLock lock(mutex_);
    for (size_t i = idle_.size(); i-- > 0;) {
      if (idle_[i].capacity() != capacity) continue;
      buffer = std::move(idle_[i]);
      idle_.erase(idle_.begin() + static_cast<ptrdiff_t>(i));
      idle_bytes_ -= capacity;
      break;
    }
  }
  if (buffer.data() == nullptr) buffer = Buffer(capacity);
  buffer.pool_ = shared_from_this();
  return buffer;
}

void BufferPool::GiveBack(Buffer buffer) {
  MutexLock lock(mutex_);
  idle_bytes_ += buffer.capacity();
  idle_.push_back(std::move(buffer));
  while (idle_bytes_ > max_idle_bytes_) {
    idle_bytes_ -= idle_.front().capacity();
    idle_.erase(idle_.begin());
  }
}

}  // namespace rowfleet
