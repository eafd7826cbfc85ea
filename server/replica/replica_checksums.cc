#include "server/replica/replica_checksums.h"

#include "base/checksum.h"

namespace rowfleet {

ReplicaChecksums::Run* ReplicaChecksums::Find(uint64_t run) {
  const auto found = std::ranges::find(runs_, run, &Run::id);
  return found == runs_.end() ? nullptr : &*found;
}

void ReplicaChecksums::Begin(uint64_t run) {
  constexpr size_t kRunsKept = 8;
  MutexLock lock(mutex_);
  if (runs_.size() == kRunsKept) runs_.pop_front();
  runs_.push_back({run});
}

void ReplicaChecksums::Add(uint64_t run, v1::Checksums::Range range, const LogPayload& piece) {
  for (const Pieces& part : piece.parts) {
    for (const std::span<const std::byte> bytes : part) range.set_sum(Checksum(bytes, range.sum()));
  }
  MutexLock lock(mutex_);
  if (Run* const found = Find(run)) *found->sums.add_ranges() = std::move(range);
}

void ReplicaChecksums::End(uint64_t run) {
  MutexLock lock(mutex_);
  if (Run* const found = Find(run)) found->ended = true;
  ended_.NotifyAll();
}

absl::StatusOr<v1::Checksums> ReplicaChecksums::Await(uint64_t run, const WaitLimit& limit) {
  MutexLock lock(mutex_);
  while (true) {
    if (const Run* found = Find(run); found != nullptr && found->ended) return found->sums;
    if (!limit.Check().ok()) return Unavailable("it was not an in-sync copy throughout the run");
    ended_.WaitUntil(mutex_, After(kLimitCheckPeriod));
  }
}

}  // namespace rowfleet
