// RowCache keeps some of one table's rows in the client, so that pulls need not fetch them again.
//
// Once it is full, a row gets in only if it has missed twice within a short time, and takes the
// place of one that has had few hits lately (the CLOCK algorithm). So a scan does not flush it.
//
// Threads: thread-safe. Rows are copied out with no lock held, from slots that are pinned
// meanwhile.
//
// Invariants: a row that it gives was asked of a server after this client's last write to that row
// had ended, and no longer ago than the staleness allows.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/ids.h"
#include "base/mutex.h"
#include "net/wire/buffer_pool.h"
#include "rowfleet/table.h"

namespace rowfleet {

struct TableHandle;

class RowCache {
 public:
  // What the cache has of one pull. The cache, `ids` and `out` must outlive it.
  class Lookup {
   public:
    // Removes the positions of the rows that the cache has.
    Lookup(RowCache& cache, std::span<const int64_t> ids, std::vector<Position>& positions,
           std::byte* out);
    ~Lookup();
    Lookup(const Lookup&) = delete;
    Lookup& operator=(const Lookup&) = delete;

    // Copies those rows to `out`. Returns false if there were none left to copy.
    bool CopyHits();

    // Offers the cache rows of `out` that a server has sent since the lookup.
    void Offer(std::span<const Position> fetched);

   private:
    struct Hit {
      Position position;
      uint32_t slot;
    };

    void Unpin();

    RowCache& cache_;
    const std::span<const int64_t> ids_;
    std::byte* const out_;
    const Time began_ = Clock::now();
    std::optional<uint64_t> epoch_;  // Unset if a write was under way.
    std::vector<Hit> hits_;
  };

  // What a row takes beside its own bytes.
  static constexpr size_t kOverheadBytes = 64;

  // `options` has room for at least one row. `serves_reads` says that a read of the table will
  // always give what a pull does.
  RowCache(size_t row_bytes, const CacheOptions& options, bool serves_reads);

  bool serves_reads() const { return serves_reads_; }

  // Every write of this client to the table lies between these two.
  void BeginWrite(std::span<const int64_t> ids);
  void EndWrite();

  // Forgets all rows, unless the table is read-only.
  void Expire();

  CacheStats stats() const;

 private:
  struct Slot {
    int64_t id;
    Time asked;
    uint32_t pins = 0;
    uint8_t hits = 0;  // A few at most. The clock's hand takes one off as it passes.
  };

  std::byte* RowOf(uint32_t slot) const { return rows_.data() + slot * row_bytes_; }
  std::optional<uint32_t> Admit(int64_t id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<uint32_t> Evict() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t row_bytes_;
  const size_t capacity_;
  const std::optional<Duration> staleness_;
  const bool serves_reads_;
  const Buffer rows_;

  mutable Mutex mutex_;
  absl::flat_hash_map<int64_t, uint32_t> index_ ABSL_GUARDED_BY(mutex_);
  std::vector<Slot> slots_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint16_t> missed_ ABSL_GUARDED_BY(mutex_);  // Hashes of ids that were turned away.
  size_t hand_ ABSL_GUARDED_BY(mutex_) = 0;
  Time expired_ ABSL_GUARDED_BY(mutex_);    // Rows that were asked for until then do not count.
  Time confirmed_ ABSL_GUARDED_BY(mutex_);  // The table still existed then.
  int writes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t epoch_ ABSL_GUARDED_BY(mutex_) = 0;  // How many writes have begun.
  CacheStats stats_ ABSL_GUARDED_BY(mutex_);
};

// A client's caches, at most one for each table's name. Thread-safe.
class RowCaches {
 public:
  // Null if the table has none. One of an earlier table of the same name is dropped.
  std::shared_ptr<RowCache> Find(const TableHandle& table);
  void Set(const TableHandle& table, std::shared_ptr<RowCache> cache);
  void Drop(const std::string& name);
  void DropAll();
  void ExpireAll();

 private:
  Mutex mutex_;
  std::map<std::string, std::pair<TableId, std::shared_ptr<RowCache>>> caches_ ABSL_GUARDED_BY(
      mutex_);
};

}  // namespace rowfleet
