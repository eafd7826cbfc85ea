#pragma once

#include <list>
#include <memory>
#include <vector>

#include "collective/leg.h"
#include "collective/mesh.h"
#include "collective/operands.h"
#include "collective/plan.h"

namespace rowfleet::collective {

// What a node has for all its rounds.
struct Station {
  const Lineup& lineup;
  int self;
  Mesh& mesh;
  FleetLine& fleet;
  Folder& folder;
  Buffer& stage;
};

// One node's work on the data of one round, as its plan has it. No method waits.
class Round {
 public:
  // The requests agree on `terms`, and outlive it. INVALID_ARGUMENT is the same for every node.
  static absl::StatusOr<std::unique_ptr<Round>> Start(const Station& station, uint64_t number,
                                                      const v1::Terms& terms,
                                                      std::span<Request> requests);

  // Moves each flow on by a chunk, so that none starves another. False if none could move.
  // Outputs are written only once the members have `agreed`.
  absl::StatusOr<bool> Advance(bool agreed, Time now);

  // The nodes whose chunks or receipts the last Advance() lacked.
  const std::vector<int>& awaited() const { return awaited_; }

  bool IsDone() const;
  void Commit() const { operands_->Commit(); }

  size_t bytes() const { return flat_.bytes(); }
  std::list<Leg>& legs() { return legs_; }  // In the order of the plan's errands.

 private:
  struct Task {
    const Duty& duty;
    size_t combined = 0;  // Chunks.
    size_t delivered = 0;
  };

  Round(const Station& station, uint64_t number, const v1::Terms& terms);

  Flow FlowOf(const Duty& duty, bool is_result) const;
  bool HasRoom(std::span<const int> nodes, const Flow& flow);
  Folding FoldingOf(const Chunk& chunk) const;

  absl::StatusOr<bool> Combine(Task& task, bool may_store);
  absl::StatusOr<bool> Deliver(Task& task, bool may_store);
  absl::StatusOr<bool> RunErrand(const Errand& errand, Leg& leg, bool may_store);

  const Station station_;
  const uint64_t number_;
  const uint64_t fingerprint_;
  const v1::Terms::Op op_;
  const Compression compression_;
  const Flat flat_;
  Plan plan_;
  std::optional<Operands> operands_;
  std::vector<Task> tasks_;
  std::list<Leg> legs_;
  std::vector<int> awaited_;
};

}  // namespace rowfleet::collective
