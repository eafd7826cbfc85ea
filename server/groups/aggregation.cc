#include "server/groups/aggregation.h"

#include <algorithm>

#include "base/status.h"
#include "net/wire/rows_codec.h"

namespace rowfleet {
namespace {

using collective::Gets;
using collective::Payload;
using collective::Sends;

bool IsValidWorkChunk(const v1::Work& work, const v1::Work::Chunk& chunk) {
  const auto dtype = static_cast<DType>(chunk.dtype());
  const auto is_node = [&](int node) { return node >= 0 && node < work.nodes(); };
  return IsValid(dtype) && chunk.elements() > 0 &&
         static_cast<size_t>(chunk.elements()) <= kMaxChunkBytes / SizeOf(dtype) &&
         is_node(chunk.source()) && is_node(chunk.sink()) &&
         (chunk.has_source() || dtype != DType::kBool) &&
         (work.weights().empty() || IsFloating(dtype));
}

bool IsValidWork(const v1::Work& work) {
  const auto& weights = work.weights();
  const auto& chunks = work.chunks();
  if (work.fingerprint() == 0) {
    return weights.empty() && chunks.size() == 1 && chunks[0].ByteSizeLong() == 0;
  }
  if (!weights.empty() &&
      (weights.size() != work.nodes() || std::ranges::max(weights) != 1 ||
       !std::ranges::all_of(weights, [](double weight) { return weight >= 0; }))) {
    return false;
  }
  return v1::Terms::Op_IsValid(work.op()) && v1::Compression_IsValid(work.compression()) &&
         work.divisor() >= 1 &&
         work.divisor() <= collective::kMaxNodes * collective::kMaxPeersPerNode &&
         std::ranges::all_of(chunks,
                             [&](const auto& chunk) { return IsValidWorkChunk(work, chunk); });
}

}  // namespace

absl::Status Aggregation::Check(const v1::Work& work, int node) {
  if (node < 0 || node >= work.nodes() || work.nodes() > collective::kMaxNodes) {
    return InvalidArgument("there is no node ", node, " of ", work.nodes());
  }
  return IsValidWork(work) ? absl::OkStatus() : InvalidArgument("the work is not valid");
}

template <typename Predicate>
int Aggregation::NextChunkFor(int from, int node, Predicate concerns) const {
  while (from < work_.chunks_size() && !concerns(work_, from, node)) ++from;
  return from;
}

Aggregation::Aggregation(v1::Work work) : work_(std::move(work)), nodes_(work_.nodes()) {
  MutexLock lock(mutex_);
  for (int node = 0; node < work_.nodes(); ++node) {
    nodes_[node] = {.next_input = NextChunkFor(0, node, Sends),
                    .next_result = NextChunkFor(0, node, Gets)};
  }
  AdvanceWindow();
}

void Aggregation::AdvanceWindow() {
  constexpr size_t kWindowChunks = 8;
  std::erase_if(window_, [](const auto& entry) {
    return entry.second.result && entry.second.results_owed == 0;
  });
  for (; window_.size() < kWindowChunks && next_chunk_ < work_.chunks_size(); ++next_chunk_) {
    ChunkState& chunk_state = window_[next_chunk_];
    for (int node = 0; node < work_.nodes(); ++node) {
      chunk_state.inputs_missing += Sends(work_, next_chunk_, node) ? 1 : 0;
      chunk_state.results_owed += Gets(work_, next_chunk_, node) ? 1 : 0;
    }
  }
  waiting_.WakeAll();
}

bool Aggregation::Join(int node) {
  MutexLock lock(mutex_);
  if (nodes_[node].joined) {
    fault_.Update(Unavailable("node ", node, " has begun the round again"));
    waiting_.WakeAll();
  }
  nodes_[node].joined = true;
  return fault_.ok();
}

std::optional<Aggregation::Step> Aggregation::FindStep(int node) {
  using Kind = Step::Kind;
  NodeState& state = nodes_[node];
  if (const auto chunk_state = window_.find(state.next_result);
      chunk_state != window_.end() && chunk_state->second.result) {
    Step step{Kind::kWrite, state.next_result, *chunk_state->second.result};
    state.next_result = NextChunkFor(state.next_result + 1, node, Gets);
    if (--chunk_state->second.results_owed == 0) AdvanceWindow();
    return step;
  }
  if (window_.contains(state.next_input)) return Step{Kind::kRead, state.next_input};
  if (!state.has_all && std::min(state.next_input, state.next_result) == work_.chunks_size()) {
    return Step{Kind::kReadHasAll};
  }
  return std::nullopt;
}

absl::StatusOr<Aggregation::Step> Aggregation::Next(int node, const Waker& waker) {
  MutexLock lock(mutex_);
  if (nodes_done_ == work_.nodes()) return Step{Step::Kind::kEnd};
  RF_RETURN_IF_ERROR(fault_);
  if (std::optional<Step> step = FindStep(node)) return *std::move(step);
  waiting_.Add(waker);
  return Step{Step::Kind::kWait};
}

std::vector<int> Aggregation::SlowestNodes() {
  MutexLock lock(mutex_);
  std::vector<int> nodes;
  for (int node = 0; node < work_.nodes(); ++node) {
    const NodeState& state = nodes_[node];
    bool lags = !state.has_all;
    if (!window_.empty() && state.joined) {
      const auto& [first, chunk_state] = *window_.begin();
      lags = (chunk_state.result ? state.next_result : state.next_input) == first;
    }
    if (lags) nodes.push_back(node);
  }
  return nodes;
}

std::optional<std::map<int, Payload>> Aggregation::AddInput(int node, Payload input) {
  MutexLock lock(mutex_);
  NodeState& state = nodes_[node];
  ChunkState& chunk_state = window_.at(state.next_input);
  state.next_input = NextChunkFor(state.next_input + 1, node, Sends);
  chunk_state.inputs.emplace(node, std::move(input));
  if (--chunk_state.inputs_missing > 0) return std::nullopt;
  return std::exchange(chunk_state.inputs, {});
}

void Aggregation::Publish(int chunk, Payload result) {
  MutexLock lock(mutex_);
  window_.at(chunk).result = std::move(result);
  AdvanceWindow();
}

void Aggregation::NoteHasAll(int node) {
  MutexLock lock(mutex_);
  nodes_[node].has_all = true;
  if (++nodes_done_ == work_.nodes()) waiting_.WakeAll();
}

void Aggregation::Leave(int node, const absl::Status& status) {
  MutexLock lock(mutex_);
  if (nodes_[node].has_all) return;
  fault_.Update(status);
  waiting_.WakeAll();
}

absl::StatusOr<std::shared_ptr<Aggregation>> Aggregations::Join(const v1::Work& work, int node) {
  RF_RETURN_IF_ERROR(Aggregation::Check(work, node));
  MutexLock lock(mutex_);
  std::erase_if(open_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Aggregation>& known = open_[{work.group(), work.round(), work.fingerprint()}];
  std::shared_ptr<Aggregation> aggregation = known.lock();
  if (aggregation != nullptr &&
      aggregation->work().SerializeAsString() != work.SerializeAsString()) {
    return InvalidArgument("the nodes of a round have sent different work");
  }
  if (aggregation == nullptr || !aggregation->Join(node)) {
    known = aggregation = std::make_shared<Aggregation>(work);
    aggregation->Join(node);
  }
  return aggregation;
}

}  // namespace rowfleet
