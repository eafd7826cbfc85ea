#include "collective/round.h"

#include <algorithm>

#include "base/status.h"
#include "collective/round_signature.h"

namespace rowfleet::collective {

Round::Round(const NodeContext& context, uint64_t number, const v1::Terms& signature)
    : context_(context),
      number_(number),
      fingerprint_(Fingerprint(signature)),
      op_(signature.op()),
      compression_(static_cast<Compression>(signature.compression())),
      layout_(signature, context.group) {}

absl::StatusOr<std::unique_ptr<Round>> Round::Start(const NodeContext& context, uint64_t number,
                                                    const v1::Terms& signature,
                                                    std::span<CollectiveCall> calls) {
  const GroupInfo& group = context.group;
  std::unique_ptr<Round> round(new Round(context, number, signature));
  RF_ASSIGN_OR_RETURN(round->plan_, MakePlan(signature, round->layout_, group, context.self));
  RF_ASSIGN_OR_RETURN(round->operands_,
                      Operands::Make(signature, round->layout_, group, calls, context.staging));
  for (const PartRoute& route : round->plan_.routes) {
    round->tasks_.push_back({route, route.inputs.empty() ? route.chunks.size() : 0,
                             route.result_from == kNoNode ? route.chunks.size() : 0});
    // Dial every link now, so that silence on a link can only mean a fault.
    std::vector<int> neighbours = {route.parent, route.result_from};
    neighbours.insert(neighbours.end(), route.inputs.begin(), route.inputs.end());
    neighbours.insert(neighbours.end(), route.result_to.begin(), route.result_to.end());
    for (const int node : neighbours) {
      if (node != kNoNode && node != context.self) context.mesh.To(node);
    }
  }
  for (ServerPart& server_part : round->plan_.server_parts) {
    server_part.work.set_group(group.proto().id());
    server_part.work.set_round(number);
    server_part.work.set_fingerprint(round->fingerprint_);
    round->streams_.emplace_back(context.servers, server_part.partition,
                                 std::move(server_part.work), context.self);
  }
  return round;
}

absl::StatusOr<bool> Round::Advance(bool agreed, Time now) {
  const bool may_store = agreed || operands_->is_staged();
  awaited_.clear();
  bool moved = false;
  for (Task& task : tasks_) {
    RF_ASSIGN_OR_RETURN(const bool delivered, Deliver(task, may_store));
    RF_ASSIGN_OR_RETURN(const bool combined, Combine(task, may_store));
    moved |= delivered || combined;
  }
  auto server_part = plan_.server_parts.begin();
  for (AggregateStream& stream : streams_) {
    RF_RETURN_IF_ERROR(stream.Advance(now));
    RF_ASSIGN_OR_RETURN(const bool ran, ExchangeWithServer(*server_part++, stream, may_store));
    moved |= ran;
  }
  return moved;
}

bool Round::IsDone() const {
  return std::ranges::all_of(streams_, &AggregateStream::IsDone) &&
         std::ranges::all_of(tasks_, [](const Task& task) {
           return std::min(task.combined, task.delivered) == task.route.chunks.size();
         });
}

Flow Round::FlowOf(const PartRoute& route, bool is_result) const {
  return {number_, fingerprint_, route.part, is_result};
}

bool Round::CanSend(std::span<const int> nodes, const Flow& flow) {
  const size_t before = awaited_.size();
  for (const int node : nodes) {
    if (!context_.mesh.To(node).CanSend(flow)) awaited_.push_back(node);
  }
  return awaited_.size() == before;
}

ChunkReduction Round::ReductionOf(const Chunk& chunk) const {
  return {.op = op_,
          .dtype = chunk.dtype,
          .elements = static_cast<size_t>(chunk.elements),
          .compression = compression_};
}

// Combines the inputs of the route's next chunk, and sends the outcome towards the centre. At the
// centre the outcome is the final result, which is sent outwards instead. Returns false if there is
// nothing to do yet.
absl::StatusOr<bool> Round::Combine(Task& task, bool may_store) {
  const PartRoute& route = task.route;
  if (task.combined == route.chunks.size()) return false;
  const Chunk& chunk = route.chunks[task.combined];
  Mesh& mesh = context_.mesh;
  const Flow in = FlowOf(route, false);
  const Flow out = FlowOf(route, route.is_centre());
  const std::span<const int> next =
      route.is_centre() ? route.result_to : std::span(&route.parent, 1);
  const bool stores_result = route.is_centre() && route.stores_result;

  const size_t before = awaited_.size();
  for (const int node : route.inputs) {
    if (node != context_.self && mesh.To(node).Front(in) == nullptr) awaited_.push_back(node);
  }
  if (awaited_.size() > before || !CanSend(next, out) || (stores_result && !may_store))
    return false;

  ChunkReduction spec = ReductionOf(chunk);
  if (route.is_centre()) spec.divisor = plan_.divisor;
  if (stores_result) {
    spec.on_result = [&](size_t first, const Pieces& elements) {
      const auto count = static_cast<int64_t>(TotalBytes(elements) / SizeOf(chunk.dtype));
      const Chunk run{chunk.begin + static_cast<int64_t>(first), count, chunk.dtype};
      operands_->Store(run, elements, /*is_warm=*/true);
    };
  }
  for (const int node : route.inputs) {
    if (node == context_.self) {
      operands_->AddInputs(chunk, spec.inputs);
    } else {
      const Payload& input = spec.inputs.emplace_back(*mesh.To(node).Front(in));
      RF_RETURN_IF_ERROR(input.Check(chunk.dtype, chunk.elements, op_));
    }
    if (route.is_centre() && !plan_.weights.empty()) {
      spec.weights.resize(spec.inputs.size(), plan_.weights[node]);
    }
  }
  // A leaf's input leaves from the caller's tensor. The result may overwrite it, but cannot come
  // before the input has gone.
  const bool lends = !route.is_centre() && route.inputs == std::vector{context_.self} &&
                     spec.inputs.size() == 1 && compression_ == Compression::kNone &&
                     !mesh.To(route.parent).shares_memory() && IsWorthLending(spec.inputs[0].bytes);
  const auto allocate = [&](size_t bytes) { return mesh.Allocate(bytes, next); };
  RF_ASSIGN_OR_RETURN(const Payload payload,
                      lends ? spec.inputs[0] : context_.reducer.Reduce(spec, allocate));
  for (const int node : route.inputs) {
    if (node != context_.self) mesh.To(node).Pop(in);
  }
  ++task.combined;
  for (const int node : next) mesh.To(node).Send(out, payload, route.chunks.size() - task.combined);
  return true;
}

// Takes the route's next result chunk, forwards it away from the centre, and stores it if this node
// needs it. Returns false if there is nothing to do yet.
absl::StatusOr<bool> Round::Deliver(Task& task, bool may_store) {
  const PartRoute& route = task.route;
  if (task.delivered == route.chunks.size()) return false;
  const Chunk& chunk = route.chunks[task.delivered];
  Mesh& mesh = context_.mesh;
  const Flow flow = FlowOf(route, true);
  Link& from = mesh.To(route.result_from);
  const Payload* const result = from.Front(flow);
  if (result == nullptr) awaited_.push_back(route.result_from);
  if (result == nullptr || !CanSend(route.result_to, flow) || (route.stores_result && !may_store)) {
    return false;
  }
  RF_RETURN_IF_ERROR(result->Check(chunk.dtype, chunk.elements, std::nullopt));
  ++task.delivered;
  if (!route.result_to.empty()) {
    // Forward a copy: the chunk may lie in the sender's shared memory, which the ack releases.
    const size_t bytes = TotalBytes(result->bytes);
    const ChunkBuffer buffer = mesh.Allocate(bytes, route.result_to);
    PieceReader(result->bytes).CopyTo(buffer.data, bytes);
    const Payload copy{
        {{buffer.data, bytes}}, result->dtype, result->compression, buffer.owner, buffer.slot};
    for (const int node : route.result_to) {
      mesh.To(node).Send(flow, copy, route.chunks.size() - task.delivered);
    }
  }
  if (route.stores_result)
    operands_->Store(chunk, context_.reducer.Decode(*result, chunk.elements));
  from.Pop(flow);
  return true;
}

absl::StatusOr<bool> Round::ExchangeWithServer(const ServerPart& server_part,
                                               AggregateStream& stream, bool may_store) {
  const std::optional<int> wanted = stream.NextChunkToSend();
  if (wanted) {
    ChunkReduction spec = ReductionOf(server_part.chunks[*wanted]);
    operands_->AddInputs(server_part.chunks[*wanted], spec.inputs);
    RF_ASSIGN_OR_RETURN(Payload payload, context_.reducer.Reduce(spec, [&](size_t bytes) {
      return context_.mesh.Allocate(bytes, {});
    }));
    stream.Send(std::move(payload));
  }
  const std::optional<AggregateStream::Result> result = may_store ? stream.Take() : std::nullopt;
  if (!result) return wanted.has_value();
  const Chunk& chunk = server_part.chunks[result->chunk];
  RF_RETURN_IF_ERROR(result->payload.Check(chunk.dtype, chunk.elements, std::nullopt));
  operands_->Store(chunk, context_.reducer.Decode(result->payload, chunk.elements));
  return true;
}

}  // namespace rowfleet::collective
