// Answers the queries of graph.proto that need only an index: SAMPLE, COUNT and ENDS.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "rowfleet/v1/graph.pb.h"
#include "sampling/hop_sampler.h"

namespace rowfleet {

// The most nodes or edges in one query.
inline constexpr size_t kMaxGraphQueryIds = 1 << 20;

// The reply's numbers are `head`, and then all that `edges` draws.
struct GraphAnswer {
  std::vector<int64_t> head;
  std::optional<HopSampler> edges = {};
};

// The memory of `index` and of `input`, the request's numbers, must outlive the answer.
absl::StatusOr<GraphAnswer> AnswerGraphQuery(const GraphIndex& index,
                                             const v1::GraphRequest& request,
                                             std::span<const int64_t> input);

}  // namespace rowfleet
