#pragma once

#include <list>
#include <memory>
#include <vector>

#include "collective/aggregate_stream.h"
#include "collective/mesh.h"
#include "collective/operands.h"
#include "collective/plan.h"

namespace rowfleet::collective {

// What a node has for all its rounds.
struct NodeContext {
  const GroupInfo& group;
  int self;
  Mesh& mesh;
  ServerChannels& servers;
  ChunkReducer& reducer;
  Buffer& staging;
};

// One node's work on the data of one round, as its plan has it. No method waits.
class Round {
 public:
  // The requests agree on `signature`, and outlive it. INVALID_ARGUMENT is the same for every node.
  static absl::StatusOr<std::unique_ptr<Round>> Start(const NodeContext& context, uint64_t number,
                                                      const v1::Terms& signature,
                                                      std::span<CollectiveCall> calls);

  // Moves each flow on by a chunk, so that none starves another. False if none could move.
  // Outputs are written only once the members have `agreed`.
  absl::StatusOr<bool> Advance(bool agreed, Time now);

  // The nodes whose chunks or receipts the last Advance() lacked.
  const std::vector<int>& awaited() const { return awaited_; }

  bool IsDone() const;
  void Commit() const { operands_->Commit(); }

  size_t bytes() const { return layout_.bytes(); }
  std::list<AggregateStream>& streams() { return streams_; }  // In the order of the plan's errands.

 private:
  struct Task {
    const PartRoute& route;
    size_t combined = 0;  // Chunks.
    size_t delivered = 0;
  };

  Round(const NodeContext& context, uint64_t number, const v1::Terms& signature);

  Flow FlowOf(const PartRoute& route, bool is_result) const;
  bool CanSend(std::span<const int> nodes, const Flow& flow);
  ChunkReduction ReductionOf(const Chunk& chunk) const;

  absl::StatusOr<bool> Combine(Task& task, bool may_store);
  absl::StatusOr<bool> Deliver(Task& task, bool may_store);
  absl::StatusOr<bool> ExchangeWithServer(const ServerPart& server_part, AggregateStream& stream,
                                          bool may_store);

  const NodeContext context_;
  const uint64_t number_;
  const uint64_t fingerprint_;
  const v1::Terms::Op op_;
  const Compression compression_;
  const FlatLayout layout_;
  Plan plan_;
  std::optional<Operands> operands_;
  std::vector<Task> tasks_;
  std::list<AggregateStream> streams_;
  std::vector<int> awaited_;
};

}  // namespace rowfleet::collective
