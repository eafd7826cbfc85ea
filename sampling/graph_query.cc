#include "sampling/graph_query.h"

#include "base/status.h"

namespace rowfleet {
namespace {

// The node among whose edges `position` is.
int64_t NodeAt(const Adjacency& adjacency, int64_t position) {
  int64_t low = 0;
  for (int64_t count = adjacency.nodes.count; count > 1; count -= count / 2) {
    if (adjacency.offsets[low + count / 2] <= position) low += count / 2;
  }
  return adjacency.nodes.first + low;
}

absl::StatusOr<GraphAnswer> FindEnds(const Adjacency& adjacency, std::span<const int64_t> ids) {
  if (adjacency.has_positions == 0)
    return InvalidArgument("only the plain index of incoming edges finds an edge by its id");
  const IdRun own = adjacency.edge_ids;
  GraphAnswer answer;
  for (const int64_t id : ids) {
    if (!own.Contains(id)) {
      return OutOfRange("edge ", id, " is outside [", own.first, ", ", own.first + own.count,
                        "), the edges of this partition");
    }
    const int64_t position = adjacency.positions[id - own.first];
    answer.head.push_back(adjacency.neighbors[position]);
    answer.head.push_back(NodeAt(adjacency, position));
  }
  return answer;
}

}  // namespace

absl::StatusOr<GraphAnswer> AnswerGraphQuery(const GraphIndex& index,
                                             const v1::GraphRequest& request,
                                             std::span<const int64_t> input) {
  if (request.edge_type() >= index.types().size())
    return InvalidArgument("there is no edge type number ", request.edge_type());
  const Adjacency& adjacency = index.types()[request.edge_type()];
  const bool finds_ends = request.query() == v1::GraphRequest::QUERY_ENDS;
  const bool has_subgraphs = !finds_ends && request.disjoint();
  const bool has_times = !finds_ends && adjacency.times != nullptr;
  const size_t columns = 1 + (has_subgraphs ? 1 : 0) + (has_times ? 1 : 0);
  const size_t count = input.size() / columns;
  if (input.size() % columns != 0 || count > kMaxGraphQueryIds) {
    return InvalidArgument("this query takes ", columns, " numbers for each of at most ",
                           kMaxGraphQueryIds, " ids, and has ", input.size());
  }
  if (finds_ends) return FindEnds(adjacency, input);
  RF_ASSIGN_OR_RETURN(
      HopSampler sampler,
      HopSampler::Begin(adjacency, {.nodes = input.first(count),
                                    .subgraphs = input.subspan(count, has_subgraphs ? count : 0),
                                    .times = input.last(has_times ? count : 0),
                                    .fanout = request.fanout(),
                                    .replace = request.replace(),
                                    .latest = request.latest(),
                                    .seed = request.seed()}));
  GraphAnswer answer{sampler.counts()};
  if (request.query() == v1::GraphRequest::QUERY_SAMPLE) answer.edges = std::move(sampler);
  return answer;
}

}  // namespace rowfleet
