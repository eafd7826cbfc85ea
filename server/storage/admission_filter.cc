#include "server/storage/admission_filter.h"

#include <algorithm>
#include <cstring>

#include "kernels/random.h"
#include "rowfleet/table_spec.h"

namespace rowfleet {
namespace {

constexpr uint32_t kPushCountMask = 1023;
static_assert(KeyedOptions::kMaxAdmitAfter <= kPushCountMask);

// The entry with this one's hash, or else the first unused one, or else the end.
template <typename Bucket>
auto FindPlaceOfEntry(Bucket& bucket, uint32_t entry) {
  return std::ranges::find_if(
      bucket, [entry](uint32_t other) { return other == 0 || (other ^ entry) <= kPushCountMask; });
}

}  // namespace

std::vector<bool> AdmissionFilter::Count(std::span<const int64_t> keys, uint32_t admit_after) {
  std::vector<LocalRow> places(keys.size());
  std::vector<uint32_t> marks(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    const uint64_t hash = RandomBits(keys[i], 1);
    places[i] = LocalRow{static_cast<int64_t>((hash >> 32) % (kBytes / sizeof(Bucket)))};
    marks[i] = static_cast<uint32_t>(hash) & ~kPushCountMask;
  }
  std::vector<bool> admitted(keys.size(), true);
  tracker_.BeforeWrite(places);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (i + kPrefetchDistance < keys.size())
      __builtin_prefetch(&buckets_[Raw(places[i + kPrefetchDistance])]);
    Bucket& bucket = buckets_[Raw(places[i])];
    auto entry = FindPlaceOfEntry(bucket, marks[i]);
    if (entry == bucket.end() && admit_after > 1) *--entry = 0;
    if (entry == bucket.end()) continue;
    const uint32_t pushes = (*entry & kPushCountMask) + 1;
    admitted[i] = pushes >= admit_after;
    if (admitted[i]) {
      *std::copy(entry + 1, bucket.end(), entry) = 0;
    } else {
      std::copy_backward(bucket.begin(), entry, entry + 1);
      bucket.front() = marks[i] | pushes;
    }
  }
  return admitted;
}

absl::Status AdmissionFilter::Merge(std::span<const std::byte> other) {
  if (other.size() != kBytes)
    return FailedPrecondition("the admission filter has ", other.size(), " bytes, not ", kBytes);
  for (size_t i = 0; i < buckets_.size(); ++i) {
    Bucket more;
    std::memcpy(more.data(), &other[i * sizeof(Bucket)], sizeof(Bucket));
    for (size_t at = 0; at < more.size() && more[at] != 0; ++at) {
      const auto entry = FindPlaceOfEntry(buckets_[i], more[at]);
      if (entry != buckets_[i].end()) *entry = std::max(*entry, more[at]);
    }
  }
  return absl::OkStatus();
}

SavedArray AdmissionFilter::Saved(const std::string& tensor) {
  return SavedHostArray(tensor,
                        {reinterpret_cast<std::byte*>(buckets_.data()), DType::kInt32,
                         std::ssize(buckets_), std::tuple_size_v<Bucket>},
                        tracker_);
}

}  // namespace rowfleet
