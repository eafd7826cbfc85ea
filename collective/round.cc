#include "collective/round.h"

#include <algorithm>

#include "base/status.h"
#include "collective/terms.h"

namespace rowfleet::collective {

Round::Round(const Station& station, uint64_t number, const v1::Terms& terms)
    : station_(station),
      number_(number),
      fingerprint_(Fingerprint(terms)),
      op_(terms.op()),
      compression_(static_cast<Compression>(terms.compression())),
      flat_(terms, station.lineup) {}

absl::StatusOr<std::unique_ptr<Round>> Round::Start(const Station& station, uint64_t number,
                                                    const v1::Terms& terms,
                                                    std::span<Request> requests) {
  const Lineup& lineup = station.lineup;
  std::unique_ptr<Round> round(new Round(station, number, terms));
  RF_ASSIGN_OR_RETURN(round->plan_, MakePlan(terms, round->flat_, lineup, station.self));
  RF_ASSIGN_OR_RETURN(round->operands_,
                      Operands::Make(terms, round->flat_, lineup, requests, station.stage));
  for (const Duty& duty : round->plan_.duties) {
    round->tasks_.push_back({duty, duty.inputs.empty() ? duty.chunks.size() : 0,
                             duty.result_from == kNoNode ? duty.chunks.size() : 0});
    // Every link is dialled now, so that the silence of one can mean only a fault.
    std::vector<int> neighbours = {duty.parent, duty.result_from};
    neighbours.insert(neighbours.end(), duty.inputs.begin(), duty.inputs.end());
    neighbours.insert(neighbours.end(), duty.result_to.begin(), duty.result_to.end());
    for (const int node : neighbours) {
      if (node != kNoNode && node != station.self) station.mesh.To(node);
    }
  }
  for (Errand& errand : round->plan_.errands) {
    errand.work.set_group(lineup.proto().id());
    errand.work.set_round(number);
    errand.work.set_fingerprint(round->fingerprint_);
    round->legs_.emplace_back(station.fleet, errand.partition, std::move(errand.work),
                              station.self);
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
  auto errand = plan_.errands.begin();
  for (Leg& leg : legs_) {
    RF_RETURN_IF_ERROR(leg.Advance(now));
    RF_ASSIGN_OR_RETURN(const bool ran, RunErrand(*errand++, leg, may_store));
    moved |= ran;
  }
  return moved;
}

bool Round::IsDone() const {
  return std::ranges::all_of(legs_, &Leg::IsDone) &&
         std::ranges::all_of(tasks_, [](const Task& task) {
           return std::min(task.combined, task.delivered) == task.duty.chunks.size();
         });
}

Flow Round::FlowOf(const Duty& duty, bool is_result) const {
  return {number_, fingerprint_, duty.stretch, is_result};
}

bool Round::HasRoom(std::span<const int> nodes, const Flow& flow) {
  const size_t before = awaited_.size();
  for (const int node : nodes) {
    if (!station_.mesh.To(node).HasRoom(flow)) awaited_.push_back(node);
  }
  return awaited_.size() == before;
}

Folding Round::FoldingOf(const Chunk& chunk) const {
  return {.op = op_,
          .dtype = chunk.dtype,
          .elements = static_cast<size_t>(chunk.elements),
          .compression = compression_};
}

// On the way in. At the centre it makes the result, and starts that on its way out.
absl::StatusOr<bool> Round::Combine(Task& task, bool may_store) {
  const Duty& duty = task.duty;
  if (task.combined == duty.chunks.size()) return false;
  const Chunk& chunk = duty.chunks[task.combined];
  Mesh& mesh = station_.mesh;
  const Flow in = FlowOf(duty, false);
  const Flow out = FlowOf(duty, duty.is_centre());
  const std::span<const int> next = duty.is_centre() ? duty.result_to : std::span(&duty.parent, 1);
  const bool keeps = duty.is_centre() && duty.keeps;

  const size_t before = awaited_.size();
  for (const int node : duty.inputs) {
    if (node != station_.self && mesh.To(node).Front(in) == nullptr) awaited_.push_back(node);
  }
  if (awaited_.size() > before || !HasRoom(next, out) || (keeps && !may_store)) return false;

  Folding folding = FoldingOf(chunk);
  if (duty.is_centre()) folding.divisor = plan_.divisor;
  if (keeps) {
    folding.keep = [&](size_t first, const Pieces& elements) {
      const auto count = static_cast<int64_t>(TotalBytes(elements) / SizeOf(chunk.dtype));
      const Chunk run{chunk.begin + static_cast<int64_t>(first), count, chunk.dtype};
      operands_->Store(run, elements, /*is_warm=*/true);
    };
  }
  for (const int node : duty.inputs) {
    if (node == station_.self) {
      operands_->AddInputs(chunk, folding.inputs);
    } else {
      const Payload& input = folding.inputs.emplace_back(*mesh.To(node).Front(in));
      RF_RETURN_IF_ERROR(input.Check(chunk.dtype, chunk.elements, op_));
    }
    if (duty.is_centre() && !plan_.weights.empty()) {
      folding.weights.resize(folding.inputs.size(), plan_.weights[node]);
    }
  }
  RF_ASSIGN_OR_RETURN(const Payload payload, station_.folder.Fold(folding, [&](size_t bytes) {
    return mesh.MakeRoom(bytes, next);
  }));
  for (const int node : duty.inputs) {
    if (node != station_.self) mesh.To(node).Pop(in);
  }
  ++task.combined;
  for (const int node : next) mesh.To(node).Send(out, payload, duty.chunks.size() - task.combined);
  return true;
}

// On the way out.
absl::StatusOr<bool> Round::Deliver(Task& task, bool may_store) {
  const Duty& duty = task.duty;
  if (task.delivered == duty.chunks.size()) return false;
  const Chunk& chunk = duty.chunks[task.delivered];
  Mesh& mesh = station_.mesh;
  const Flow flow = FlowOf(duty, true);
  Link& from = mesh.To(duty.result_from);
  const Payload* const result = from.Front(flow);
  if (result == nullptr) awaited_.push_back(duty.result_from);
  if (result == nullptr || !HasRoom(duty.result_to, flow) || (duty.keeps && !may_store)) {
    return false;
  }
  RF_RETURN_IF_ERROR(result->Check(chunk.dtype, chunk.elements, std::nullopt));
  ++task.delivered;
  if (!duty.result_to.empty()) {
    // It may lie in the sender's shared memory, which the receipt gives back.
    const size_t bytes = TotalBytes(result->bytes);
    const Room room = mesh.MakeRoom(bytes, duty.result_to);
    PieceReader(result->bytes).CopyTo(room.data, bytes);
    const Payload copy{
        {{room.data, bytes}}, result->dtype, result->compression, room.owner, room.slot};
    for (const int node : duty.result_to) {
      mesh.To(node).Send(flow, copy, duty.chunks.size() - task.delivered);
    }
  }
  if (duty.keeps) operands_->Store(chunk, station_.folder.Decode(*result, chunk.elements));
  from.Pop(flow);
  return true;
}

absl::StatusOr<bool> Round::RunErrand(const Errand& errand, Leg& leg, bool may_store) {
  const std::optional<int> wanted = leg.Wanted();
  if (wanted) {
    Folding folding = FoldingOf(errand.chunks[*wanted]);
    operands_->AddInputs(errand.chunks[*wanted], folding.inputs);
    RF_ASSIGN_OR_RETURN(Payload payload, station_.folder.Fold(folding, [&](size_t bytes) {
      return station_.mesh.MakeRoom(bytes, {});
    }));
    leg.Send(std::move(payload));
  }
  const std::optional<Leg::Result> result = may_store ? leg.Take() : std::nullopt;
  if (!result) return wanted.has_value();
  const Chunk& chunk = errand.chunks[result->chunk];
  RF_RETURN_IF_ERROR(result->payload.Check(chunk.dtype, chunk.elements, std::nullopt));
  operands_->Store(chunk, station_.folder.Decode(result->payload, chunk.elements));
  return true;
}

}  // namespace rowfleet::collective
