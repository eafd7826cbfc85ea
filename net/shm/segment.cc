#include "net/shm/segment.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <new>
#include <set>
#include <thread>

#include "base/mutex.h"
#include "base/status.h"
#include "base/system_limits.h"

namespace rowfleet {

// Two releases may share a segment only if they agree on this layout, and on that of RowVersions.
struct Segment::Header {
  static constexpr uint64_t kLayoutVersion = 2;

  uint64_t layout_version = kLayoutVersion;
  SegmentId id;
  std::atomic<Clock::rep> expiry = 0;
  std::atomic<bool> retired = false;
  std::atomic<bool> has_pull_handler = false;
  alignas(64) RowVersions versions = {};
};

namespace {

constexpr size_t kPage = 4096;
constexpr size_t kHugePage = Segment::kHugePage;
constexpr size_t kHeaderBytes = 5 * kPage;

// Linux 5.14 and 6.1. Debian 12's C library does not name the second.
constexpr int kAdvisePopulateWrite = 23;
constexpr int kAdviseCollapse = 25;

constexpr int kSealSize = F_SEAL_SHRINK | F_SEAL_GROW;
constexpr int kSealFutureWrites = 0x10;  // Linux 5.1. glibc 2.28 does not name it.

size_t RoundUp(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }
size_t FileBytes(size_t row_bytes) { return RoundUp(row_bytes, kPage) + kHeaderBytes; }

// Maps at a multiple of 2 MiB, without which the kernel maps huge pages as small ones.
absl::StatusOr<std::byte*> MapAligned(int fd, size_t bytes, int protection) {
  const size_t span = RoundUp(bytes, kHugePage) + kHugePage;
  void* area = mmap(nullptr, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (area == MAP_FAILED) return ErrnoError("cannot map ", FormatBytes(bytes));
  const auto address = reinterpret_cast<uintptr_t>(area);
  const size_t lead = RoundUp(address, kHugePage) - address;
  std::byte* const start = static_cast<std::byte*>(area) + lead;
  if (mmap(start, bytes, protection, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
    const absl::Status error = ErrnoError("cannot map ", FormatBytes(bytes));
    munmap(area, span);
    return error;
  }
  const size_t used = RoundUp(bytes, getpagesize());
  if (lead > 0) munmap(area, lead);
  munmap(start + used, span - lead - used);
  return start;
}

void Touch(std::byte* start, size_t bytes, size_t stride) {
  for (size_t offset = 0; offset < bytes; offset += stride) {
    *static_cast<volatile std::byte*>(start + offset) = std::byte{0};
  }
}

// For a kernel that cannot seal future writes. It puts a read-only descriptor in the place of `fd`,
// and takes away the file's permissions, or a client could open it for writing through /proc.
bool ReopenReadOnly(int fd) {
  const Segment::ForkLock no_fork;
  const UniqueFd reader(open(Cat("/proc/self/fd/", fd).c_str(), O_RDONLY | O_CLOEXEC));
  return reader.valid() && fcntl(fd, F_ADD_SEALS, kSealSize) == 0 && fchmod(fd, 0) == 0 &&
         dup3(reader.get(), fd, O_CLOEXEC) == fd;
}

}  // namespace

// The segments of this process, for a forked child to drop.
struct Segment::Registry {
  static Registry& Get() {
    static Registry* const registry = new Registry;
    return *registry;
  }

  static void BeforeFork() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    Registry& self = Get();
    // A condition variable would be of no use in the child, with a waiter that is not there.
    for (self.mutex.Lock(); self.fork_locks > 0; self.mutex.Lock()) {
      self.mutex.Unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  static void InParent() ABSL_NO_THREAD_SAFETY_ANALYSIS { Get().mutex.Unlock(); }

  static void InChild() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    for (Segment* segment : Get().segments) segment->DropInChild();
    Get().mutex.Unlock();
  }

  Mutex mutex;
  int fork_locks ABSL_GUARDED_BY(mutex) = 0;
  std::set<Segment*> segments ABSL_GUARDED_BY(mutex);
};

Segment::ForkLock::ForkLock() {
  Registry& registry = Registry::Get();
  [[maybe_unused]] static const int watches_forks =
      pthread_atfork(Registry::BeforeFork, Registry::InParent, Registry::InChild);
  MutexLock lock(registry.mutex);
  ++registry.fork_locks;
}

Segment::ForkLock::~ForkLock() {
  Registry& registry = Registry::Get();
  MutexLock lock(registry.mutex);
  --registry.fork_locks;
}

Segment::Segment(std::byte* data, size_t bytes, UniqueFd fd)
    : data_(data), bytes_(bytes), fd_(std::move(fd)) {
  Registry& registry = Registry::Get();
  MutexLock lock(registry.mutex);
  registry.segments.insert(this);
}

Segment::~Segment() {
  const ForkLock no_fork;
  {
    Registry& registry = Registry::Get();
    MutexLock lock(registry.mutex);
    registry.segments.erase(this);
  }
  munmap(data_, FileBytes(bytes_));
  fd_ = UniqueFd();
}

// Zeros take the mapping's place. MADV_DONTFORK would leave a hole, where a reader would crash, and
// where the destructor would unmap whatever the child had put there since.
void Segment::DropInChild() {
  constexpr int kZeros = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
  if (mmap(data_, FileBytes(bytes_), PROT_READ | PROT_WRITE, kZeros, -1, 0) == MAP_FAILED) {
    // Where the system does not overcommit, only memory that cannot be written is free.
    static_cast<void>(mmap(data_, FileBytes(bytes_), PROT_READ, kZeros, -1, 0));
    mprotect(&header(), kHeaderBytes, PROT_READ | PROT_WRITE);
  }
  fd_ = UniqueFd();
}

absl::StatusOr<std::shared_ptr<Segment>> Segment::Create(const SegmentId& id, size_t bytes,
                                                         Writer writer) {
  static_assert(sizeof(Header) <= kHeaderBytes);
  // Segments last, so they never take the descriptors that a server needs to make connections.
  constexpr int kDescriptorsKept = 16;
  if (const Headroom room = DescriptorHeadroom(kDescriptorsKept + 1);
      room.spare <= room.Share(kDescriptorsKept)) {
    return ResourceExhausted("it needs a descriptor, and ", room.ToString());
  }
  const ForkLock no_fork;
  UniqueFd fd(memfd_create("rowfleet", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid() || ftruncate(fd.get(), static_cast<off_t>(FileBytes(bytes))) != 0) {
    return ErrnoError("cannot make ", FormatBytes(bytes), " of shared memory");
  }
  RF_ASSIGN_OR_RETURN(std::byte* const data,
                      MapAligned(fd.get(), FileBytes(bytes), PROT_READ | PROT_WRITE));
  std::shared_ptr<Segment> segment(new Segment(data, bytes, std::move(fd)));
  new (&segment->header()) Header{.id = id};
  segment->writer_ = writer;
  return segment;
}

absl::StatusOr<std::shared_ptr<Segment>> Segment::CreateSparse(const SegmentId& id, size_t bytes) {
  RF_ASSIGN_OR_RETURN(std::shared_ptr<Segment> segment, Create(id, bytes));
  madvise(segment->data(), bytes, MADV_DONTDUMP);
  return segment;
}

absl::StatusOr<std::shared_ptr<const Segment>> Segment::Map(const UniqueFd& fd, const SegmentId& id,
                                                            std::optional<size_t> expected_bytes,
                                                            Writer writer) {
  struct stat file = {};
  if (fstat(fd.get(), &file) != 0) return ErrnoError("cannot inspect a segment");
  const size_t bytes = expected_bytes.value_or(file.st_size / kHugePage * kHugePage);
  // A sparse segment must not use up the address space of a trainer that has a limit on it.
  if (!expected_bytes) RF_RETURN_IF_ERROR(CheckSpareAddressSpace(4 * bytes));
  if (static_cast<size_t>(file.st_size) != FileBytes(bytes)) {
    return FailedPrecondition("the segment has ", file.st_size, " bytes, not ", FileBytes(bytes));
  }
  const ForkLock no_fork;
  const int protection = writer == Writer::kClient ? PROT_READ | PROT_WRITE : PROT_READ;
  RF_ASSIGN_OR_RETURN(std::byte* const data, MapAligned(fd.get(), FileBytes(bytes), protection));
  std::shared_ptr<const Segment> segment(new Segment(data, bytes, UniqueFd()));
  if (!expected_bytes) madvise(data, bytes, MADV_DONTDUMP);
  if (segment->header().layout_version != Header::kLayoutVersion || segment->header().id != id) {
    return FailedPrecondition("the segment is of another table, or of another release");
  }
  return segment;
}

Segment::Header& Segment::header() const {
  return *reinterpret_cast<Header*>(data_ + RoundUp(bytes_, kPage));
}

RowVersions& Segment::versions() const { return header().versions; }

absl::Status Segment::Populate(size_t offset, size_t bytes) {
  std::byte* const start = data_ + offset;
  // Huge pages spare random rows their TLB misses. Most systems give none to shared memory unless
  // asked to collapse a range, which must have a page in it. Where that fails, small ones do.
  const size_t whole = bytes / kHugePage * kHugePage;
  Touch(start, whole, kHugePage);
  if (whole > 0) madvise(start, whole, kAdviseCollapse);
  if (madvise(start, RoundUp(bytes, kPage), kAdvisePopulateWrite) == 0) return absl::OkStatus();
  if (errno != EINVAL) return ResourceExhausted("the system refused ", FormatBytes(bytes));
  Touch(start, bytes, kPage);
  return absl::OkStatus();
}

absl::StatusOr<int> Segment::Share() {
  const int fd = fd_.get();
  if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) return fd;
  const bool read_only = writer_ == Writer::kServer;
  if (fcntl(fd, F_ADD_SEALS, kSealSize | (read_only ? kSealFutureWrites : 0)) == 0) return fd;
  if (errno == EINVAL && read_only && ReopenReadOnly(fd)) return fd;
  return ErrnoError("cannot seal a segment");
}

void Segment::OnShared() {
  if (writer_ == Writer::kServer) return;
  const ForkLock no_fork;
  fd_ = UniqueFd();
}

void Segment::Renew(Time expiry) { header().expiry = expiry.time_since_epoch().count(); }

void Segment::Retire() { header().retired = true; }

void Segment::SetHasPullHandler(bool has) { header().has_pull_handler = has; }

bool Segment::HasPullHandler() const { return header().has_pull_handler; }

bool Segment::IsCurrent() const {
  const Time expiry{Clock::duration(header().expiry)};
  const Time now = LeaseTime();
  // A lease that is too long was written by a clock in another time namespace.
  return !header().retired && now < expiry && expiry <= now + kLease;
}

}  // namespace rowfleet
