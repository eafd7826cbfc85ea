#include "net/rpc/admission.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "base/status.h"
#include "base/system_memory.h"

namespace rowfleet {
namespace {

// Each call may hold a connection. A client has its session, a stream of rows, and a barrier or
// another call to the controller.
constexpr int64_t kCallsOfClient = 3;

// Tables leave room for so many more clients.
constexpr int64_t kClientsAfterTables = 4;

constexpr const char* kAtLimit = "the server is at a limit of its machine: ";

absl::Status NoRoom(std::string_view state, Demand demand) {
  const bool is_table = demand == Demand::kTable;
  return ResourceExhausted(is_table ? "the server has no room for it: " : kAtLimit, state,
                           ", and it keeps that for its own work and its clients; ",
                           is_table ? "delete a table" : "close some clients",
                           ", or raise the limit");
}

}  // namespace

Reserve Reserve::For(const FleetConfig& fleet) {
  // Each other copy has two links in each direction, and the controller calls every server. The
  // memory is for the entries that a copy has yet to apply, and for gRPC's buffers of them.
  Reserve reserve;
  reserve.threads += 2 * (fleet.copies - 1);
  reserve.descriptors += 4 * (fleet.copies - 1) + fleet.size();
  reserve.memory = fleet.copies > 1 ? 64 << 20 : 0;
  return reserve;
}

bool Admission::IsClientCall(std::string_view path) {
  constexpr std::array<std::string_view, 7> kOthers = {
      "/rowfleet.v1.Peer/",
      "/rowfleet.v1.Replication/",
      "/rowfleet.v1.Coordinator/",
      "/rowfleet.v1.Fleet/",
      "/rowfleet.v1.Monitor/",
      "/rowfleet.v1.Control/Session",
      "/rowfleet.v1.Control/ListTables"};  // `status` asks for the last.
  return std::ranges::none_of(kOthers,
                              [path](std::string_view one) { return path.starts_with(one); });
}

absl::StatusOr<Admission::Ticket> Admission::Admit(Demand demand, bool is_from_reserve) {
  {
    MutexLock lock(mutex_);
    const absl::Status status =
        demand == Demand::kThread ? CheckThreads() : Check(demand, is_from_reserve);
    if (!status.ok()) {
      if (demand != Demand::kThread && Clock::now() >= next_warning_) {
        next_warning_ = After(std::chrono::seconds(10));
        LogWarning("refusing work: ", status.message());
      }
      return status;
    }
    Count(demand, 1);
  }
  return Ticket(nullptr, [this, demand](void* /*nothing*/) {
    MutexLock lock(mutex_);
    Count(demand, -1);
  });
}

absl::Status Admission::CheckThreads() {
  // Measuring reads several files, which is too slow to do for every thread.
  for (const Duration max_age : {Duration(250), Duration(10)}) {
    MeasureThreads(max_age);
    if (threads_.spare <= threads_.Share(reserve_.threads)) continue;
    --threads_.spare;
    return absl::OkStatus();
  }
  return NoRoom(threads_.ToString(), Demand::kThread);
}

void Admission::MeasureThreads(Duration max_age) {
  // Under RLIMIT_NPROC it may read every process of the host, so its share of the time is bounded.
  const Time start = Clock::now();
  if (start - measured_ < std::max<Clock::duration>(max_age, 10 * time_to_measure_)) return;
  threads_ = ThreadHeadroom(root_);
  measured_ = Clock::now();
  time_to_measure_ = std::min<Clock::duration>(measured_ - start, Duration(100));
}

absl::Status Admission::Check(Demand demand, bool is_from_reserve) const {
  const bool is_client = demand == Demand::kNewClient || demand == Demand::kReturningClient;
  if (is_client && load_.clients == 0) return absl::OkStatus();
  if (demand == Demand::kCall && load_.calls < kCallsOfClient) return absl::OkStatus();

  // Only work that can wait its turn leaves room for the calls that clients have yet to make.
  int64_t expected = 0;
  if (demand != Demand::kCall && demand != Demand::kReturningClient) {
    expected = std::max<int64_t>(kCallsOfClient * load_.clients - load_.calls, 0);
    if (demand == Demand::kNewClient) expected += kCallsOfClient;
    if (demand == Demand::kTable) expected += kCallsOfClient * kClientsAfterTables;
  }
  const bool is_new = demand == Demand::kNewClient || demand == Demand::kTable;
  if (is_new || is_from_reserve) {
    const Headroom descriptors = DescriptorHeadroom(expected + reserve_.descriptors + 1);
    // The server's own use varies, and differs after a failover, so admitted clients may take some
    // of the reserve. Sessions may take the most, as one that cannot resume is declared dead.
    int64_t kept = descriptors.Share(reserve_.descriptors);
    if (demand == Demand::kCall) kept -= kept / 4;
    if (demand == Demand::kReturningClient) kept -= kept / 3;
    if (descriptors.spare <= expected + kept) return NoRoom(descriptors.ToString(), demand);
  }
  if (!is_new) return absl::OkStatus();
  const SystemMemory memory = ReadSystemMemory(root_);
  const uint64_t kept = memory.margin() + reserve_.memory;
  if (memory.available >= (demand == Demand::kTable ? kept : kept / 2)) return absl::OkStatus();
  return NoRoom(
      Cat(FormatBytes(memory.available), " of memory is left of ", memory.DescribeLimit()), demand);
}

void Admission::Count(Demand demand, int change) {
  if (demand == Demand::kTable || demand == Demand::kThread) return;
  load_.calls += change;
  if (demand != Demand::kCall) load_.clients += change;
}

bool IsAtLimit(const absl::Status& status) {
  return absl::IsResourceExhausted(status) && MessageOf(status).find(kAtLimit) != std::string::npos;
}

}  // namespace rowfleet
