#pragma once

#include <list>
#include <memory>
#include <vector>

#include "collective/aggregate_stream.h"
#include "collective/mesh.h"
#include "collective/operands.h"
#include "collective/plan.h"

namespace rowfleet::collective {

// The objects that all of a node's rounds share. The Communicator and its worker own them.
struct NodeContext {
  const GroupInfo& group;
  int self;
  Mesh& mesh;
  ServerChannels& servers;
  ChunkReducer& reducer;
  Buffer& staging;
};

// The data plane of one round on one node: it receives, reduces and forwards chunks as the node's
// Plan says. Only the communicator's worker thread uses it, and no method blocks. A round may start
// before the verdict, but changes no output until the members have agreed.
class Round {
 public:
  // All `calls` must match `signature`, and outlive the round. If this fails with INVALID_ARGUMENT,
  // it does so on every node.
  static absl::StatusOr<std::unique_ptr<Round>> Start(const NodeContext& context, uint64_t number,
                                                      const v1::Terms& signature,
                                                      std::span<CollectiveCall> calls);

  // Moves each flow forward by at most one chunk, so that no flow starves another. Returns false if
  // none could move. Pass `agreed` once the verdict has accepted the round.
  absl::StatusOr<bool> Advance(bool agreed, Time now);

  // The nodes whose chunks or acks the last Advance() was waiting for.
  const std::vector<int>& awaited() const { return awaited_; }

  bool IsDone() const;
  void Commit() const { operands_->Commit(); }

  size_t bytes() const { return layout_.bytes(); }
  // One stream for each of the plan's `server_parts`, in the same order.
  std::list<AggregateStream>& streams() { return streams_; }

 private:
  struct Task {
    const PartRoute& route;
    size_t combined = 0;   // How many chunks Combine() has handled.
    size_t delivered = 0;  // How many chunks Deliver() has handled.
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
