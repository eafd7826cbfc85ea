// SyncStepBuffer holds the chunks of synchronous steps until every rank's have arrived, and then
// has each step applied as one push.
//
// Threads: it is pure logic, with no clock and no lock. Shard guards it with its apply lock.
//
// Invariants: the ranks' step numbers and learning rates are compared only once every rank is in,
// so all partitions reach the same verdict, whatever the order of arrival. A step number is never
// used twice, not even after a failure, so a rank that comes late to a failed step is told so, and
// is not taken for a part of the next one.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/ids.h"
#include "server/storage/live_clients.h"

namespace rowfleet {

struct BufferedRows;

// The ranks that take steps together: one role of one run of a job, on one table.
struct StepGroup {
  friend auto operator<=>(const StepGroup&, const StepGroup&) = default;

  TableId table;
  uint64_t job;
  std::string role;
  int world_size;
};

// One rank's push in one step.
struct StepTicket {
  StepGroup group;
  int rank;  // Below the world size.
  ClientId client;
  uint64_t sequence;
  int64_t number;  // Not negative.
  std::optional<double> learning_rate = {};
};

struct StepState {
  enum class Kind { kUnknown, kWaiting, kApplied, kFailed };

  Kind kind = Kind::kUnknown;
  absl::Status failure = {};
  int64_t highest_used = 0;
  std::vector<int> missing_ranks = {};  // The first few.
};

class SyncStepBuffer {
 public:
  // Applies a complete step, whose chunks are in the order of the ranks. After an error it must
  // have changed nothing.
  using Applier = std::function<absl::Status(std::span<const BufferedRows* const> chunks,
                                             std::optional<double> learning_rate)>;

  // `chunk` must be below `chunks`. If it is the last that the step lacks, the step ends in this
  // call. Adding the same chunk again does nothing.
  void AddChunk(const StepTicket& ticket, uint32_t chunk, uint32_t chunks,
                std::shared_ptr<const BufferedRows> rows, const Applier& apply);

  // Fails the ticket's step for every rank, unless it has ended. The numbers up to `highest_used`
  // are spent with it, as they are at another partition.
  void Withdraw(const StepTicket& ticket, const std::string& reason, int64_t highest_used = 0);

  // Notes that the client has finished with its sequences below `acknowledged`. A step that still
  // holds one of them fails, or it could take effect after the client's later calls.
  void Fence(TableId table, ClientId client, uint64_t acknowledged);

  StepState Find(const StepTicket& ticket) const;

  // A buffer with only that group, on which to try a chunk out. The two share their rows.
  SyncStepBuffer CopyOf(const StepGroup& group) const;

  // Fails the steps that hold rows of a client that is gone, and forgets those clients.
  void SetLiveClients(const LiveClients& live_clients);

  void DropTable(TableId table);

  // A counter that rises when a step ends, and so tells Shard whether to wake the threads that
  // wait.
  uint64_t endings() const { return endings_; }

  size_t groups() const { return groups_.size(); }

 private:
  friend struct StateCodec;

  struct Part {
    bool IsWhole() const { return rows.size() == chunks; }

    StepTicket ticket;
    uint32_t chunks = 1;
    std::map<uint32_t, std::shared_ptr<const BufferedRows>> rows = {};
  };

  struct Outcome {
    uint64_t sequence;
    absl::Status status;
  };

  struct Group {
    absl::Status CheckRanksAgree() const;

    std::map<int, Part> open;              // By rank.
    std::map<ClientId, Outcome> outcomes;  // Each client's latest step, for its retries.
    int64_t applied = -1;                  // The number of the last step that was applied.
    int64_t used = -1;                     // The highest number of any step that has ended.
    absl::Status last_failure;
  };

  // Finds or adds the ticket's part of the open step. Gives null if the ticket's step has ended.
  Part* Enter(Group& group, const StepTicket& ticket);
  void End(Group& group, const absl::Status& status);

  std::map<StepGroup, Group> groups_;
  uint64_t endings_ = 0;
};

}  // namespace rowfleet
