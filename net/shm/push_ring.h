// A push ring is shared memory through which a client on a server's host hands over the rows of its
// writes. It belongs to one Rows stream. The requests still travel on the stream, with their ids,
// and say where in the ring their rows lie.
//
// Invariants: the server reads a request's rows only until it replies, and the client writes there
// again only after that reply. A client that gives a stream up never writes to its ring again, so
// what the server has yet to apply stays as it was.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/mutex.h"
#include "net/shm/segment.h"

namespace rowfleet {

inline constexpr size_t kPushRingBytes = 4 << 20;

// The client's end. Not thread-safe.
class PushRing {
 public:
  // Maps the ring that `server` has offered under `name`. Fails at once on another host.
  static absl::StatusOr<PushRing> Open(Incarnation server, uint64_t name, const std::string& token);

  // Takes room for a request's rows, and gives its offset. Nothing if it must wait for replies.
  std::optional<size_t> Take(size_t bytes);
  void FreeOldest() { taken_.pop_front(); }

  std::byte* data() const { return segment_->data(); }

 private:
  struct Extent {
    size_t begin;
    size_t end;
  };

  std::shared_ptr<const Segment> segment_;
  std::deque<Extent> taken_;  // Oldest first.
};

// A server's rings. One takes no memory until its client maps it. Thread-safe.
class PushRings {
 public:
  // One stream's ring, which ends with this object.
  class Offer {
   public:
    explicit Offer(PushRings& rings);
    ~Offer();
    Offer(const Offer&) = delete;
    Offer& operator=(const Offer&) = delete;

    uint64_t name() const { return name_; }

    // Valid while the offer is. An error unless the bytes lie in a ring that has been mapped.
    absl::StatusOr<std::span<const std::byte>> Read(uint64_t offset, uint64_t bytes) const;

   private:
    PushRings& rings_;
    const uint64_t name_ = RandomId();
  };

  static bool IsRing(const SegmentId& id) { return id.generation == Generation::kNone; }

  // Makes the memory of an offered ring, once. Null if it cannot.
  std::shared_ptr<Segment> Create(const SegmentId& id);

 private:
  Mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Segment>> offered_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
