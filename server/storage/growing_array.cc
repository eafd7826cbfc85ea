#include "server/storage/growing_array.h"

#include <algorithm>

#include "absl/base/config.h"
#include "base/status.h"
#include "base/system_limits.h"

namespace rowfleet {
namespace {

// A process has 128 TiB, of which ThreadSanitizer leaves it about one.
#ifdef ABSL_HAVE_THREAD_SANITIZER
constexpr uint64_t kAddressesForKeyedTables = uint64_t{128} << 30;
#else
constexpr uint64_t kAddressesForKeyedTables = uint64_t{64} << 40;
#endif

std::atomic<uint64_t> addresses_taken = 0;

// A small array grows in small steps, so that a server can hold many small tables.
size_t RoundUpToGrowthStep(size_t bytes) {
  const size_t step = bytes < Segment::kHugePage ? 64 << 10 : Segment::kHugePage;
  return (bytes + step - 1) / step * step;
}

}  // namespace

size_t GrowingArray::HostBytesFor(size_t bytes) const {
  const size_t now = bytes_;
  return gpu_ != nullptr || bytes <= now ? 0 : RoundUpToGrowthStep(bytes) - now;
}

absl::Status GrowingArray::GrowTo(size_t bytes) {
  if (bytes <= bytes_) return absl::OkStatus();
  if (gpu_ != nullptr) return GrowOnGpu(bytes);
  const size_t end = RoundUpToGrowthStep(bytes);
  // The first huge page is left to come in small ones, as they are touched.
  if (const size_t first = std::max<size_t>(bytes_, Segment::kHugePage); first < end)
    RF_RETURN_IF_ERROR(segment_->Populate(offset_ + first, end - first));
  reservations_.push_back(budget_->Take(end - bytes_));
  bytes_ = end;
  return absl::OkStatus();
}

absl::Status GrowingArray::GrowOnGpu(size_t bytes) {
  const size_t larger = RoundUpToGrowthStep(std::max(bytes, bytes_ + bytes_ / 2));
  RF_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> block, gpu_->Allocate(larger));
  if (bytes_ > 0) RF_RETURN_IF_ERROR(gpu_->Copy(block_.get(), bytes_, block.get()));
  block_ = std::move(block);
  bytes_ = larger;
  return absl::OkStatus();
}

AddressShare::AddressShare(uint64_t wanted) {
  const uint64_t taken = std::min<uint64_t>(addresses_taken, kAddressesForKeyedTables);
  const uint64_t share =
      std::max((kAddressesForKeyedTables - taken) / 32, kAddressesForKeyedTables / 8192);
  bytes_ = std::min(wanted, share);
  while (bytes_ > 0 && !CheckSpareAddressSpace(4 * bytes_).ok()) bytes_ /= 2;
  addresses_taken += bytes_;
}

AddressShare::~AddressShare() { addresses_taken -= bytes_; }

}  // namespace rowfleet
