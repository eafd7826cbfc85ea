// A Segment holds a shard's rows in memory that a client on the same host can map read-only, and so
// pull without an RPC. It is a memfd, so the size of /dev/shm does not matter and nothing outlives
// the processes. segment_exchange.h hands it to clients.
//
// Threads: any thread may call any method. Readers use versions() to get whole rows.
//
// Invariants: only the server that created a table's segment writes to it. What a client has read
// is valid only if IsCurrent() is true afterwards: the server has renewed the lease, and has not
// retired the segment. A forked child has neither its memory nor its descriptor, which would keep a
// deleted table in RAM: there a Segment holds zeros, and is never current.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/ids.h"
#include "base/time.h"
#include "base/unique_fd.h"
#include "kernels/rows.h"

namespace rowfleet {

// Identifies one shard of one table, in one incarnation of one server.
struct SegmentId {
  Generation generation;
  Incarnation server;
  TableId table;
  friend auto operator<=>(const SegmentId&, const SegmentId&) = default;
};

class Segment {
 public:
  // A server renews its segments well within this time. If it stops, clients stop reading them.
  static constexpr Duration kLease = std::chrono::seconds(1);

  static constexpr size_t kHugePage = 2 << 20;

  // Who writes the data. A client does only in a push ring, of which the server trusts nothing.
  enum class Writer { kServer, kClient };

  // Makes fork() wait while it exists, for as long as a segment's descriptor belongs to no Segment.
  class ForkLock {
   public:
    ForkLock();
    ~ForkLock();
    ForkLock(const ForkLock&) = delete;
    ForkLock& operator=(const ForkLock&) = delete;
  };

  // A new segment of zeros, which takes no memory until Populate().
  static absl::StatusOr<std::shared_ptr<Segment>> Create(const SegmentId& id, size_t bytes,
                                                         Writer writer = Writer::kServer);

  // The same, for a keyed table. It is far larger than the memory that it will ever take, so core
  // dumps leave it out. `bytes` is a multiple of kHugePage.
  static absl::StatusOr<std::shared_ptr<Segment>> CreateSparse(const SegmentId& id, size_t bytes);

  // A view of another process's segment, if it is the expected one. With no size it
  // is a sparse one, of any size.
  static absl::StatusOr<std::shared_ptr<const Segment>> Map(const UniqueFd& fd, const SegmentId& id,
                                                            std::optional<size_t> expected_bytes,
                                                            Writer writer = Writer::kServer);

  ~Segment();
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;

  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }
  RowVersions& versions() const;

  // Allocates the memory of a range, which must hold nothing yet and start at a multiple of
  // kHugePage.
  absl::Status Populate(size_t offset, size_t bytes);

  // Returns a descriptor that can only be read, unless the client is the writer. The segment still
  // owns it.
  absl::StatusOr<int> Share();

  // Says that the descriptor has been sent. A ring has only one client, and closes it.
  void OnShared();

  // `expiry` is a LeaseTime(), at most kLease away.
  void Renew(Time expiry);
  void Retire();  // IsCurrent() is false from now on.

  // While the table has a pull handler, these rows are not what a pull gives.
  void SetHasPullHandler(bool has);
  bool HasPullHandler() const;

  // Whether what was read before this call is what the server would have served.
  bool IsCurrent() const;

 private:
  struct Header;
  struct Registry;

  Segment(std::byte* data, size_t bytes, UniqueFd fd);
  Header& header() const;
  void DropInChild();

  std::byte* const data_;  // The rows, and then the header on a page of its own.
  const size_t bytes_;
  UniqueFd fd_;  // Invalid in a client's view.
  Writer writer_ = Writer::kServer;
};

}  // namespace rowfleet
