// Table::Nearest(): asks every partition for its best rows, and merges the answers.
#include "kernels/nearest.h"

#include <algorithm>

#include "base/float_mode.h"
#include "base/status.h"
#include "client/api/client_core.h"
#include "kernels/arithmetic.h"
#include "kernels/rows.h"
#include "rowfleet/table.h"

namespace rowfleet {
namespace {

// The queries are sent in batches that need little of a server's memory.
constexpr int64_t kNearestBatchResults = 1 << 16;
constexpr int64_t kNearestBatchBytes = 1 << 20;

static_assert(static_cast<int>(Metric::kCosine) == static_cast<int>(NearestMetric::kCosine) &&
              static_cast<int>(Metric::kL2) == static_cast<int>(NearestMetric::kL2));

// Returns the number of queries.
absl::StatusOr<int64_t> CheckNearestCall(const TableHandle& table, const TensorView& queries,
                                         int64_t k, Metric metric) {
  RF_RETURN_IF_ERROR(CheckQueries({}, table.dtype, table.row_elements));
  if (k < 1) return InvalidArgument("k is ", k, ", and must be at least 1");
  if (!v1::RowsRequest::Nearest::Metric_IsValid(static_cast<int>(metric))) {
    return InvalidArgument("there is no metric number ", static_cast<int>(metric));
  }
  const DType exact = ExactDType(table.dtype);
  if (queries.dtype() != exact) {
    return InvalidArgument("the queries are ", NameOf(queries.dtype()), ", and a table of ",
                           NameOf(table.dtype), " takes ", NameOf(exact));
  }
  RF_RETURN_IF_ERROR(ByteSize(exact, queries.shape()).status());
  const int64_t count = queries.shape().empty()
                            ? queries.size() / static_cast<int64_t>(table.row_elements)
                            : queries.shape()[0];
  RF_RETURN_IF_ERROR(Annotate(CheckRows(queries, count, exact, table.shape), "the queries"));
  RF_RETURN_IF_ERROR(CheckQueries({queries.data(), queries.size() * SizeOf(exact)}, table.dtype,
                                  table.row_elements));
  return count;
}

// Appends the best rows of a batch of queries to `found`. All queries must have as many, so if a
// keyed table has shrunk since an earlier batch, the earlier results are cut to match.
absl::Status MergeNeighbors(const Inquiry& inquiry, size_t queries, DType score_dtype,
                            Metric metric, Neighbors& found) {
  const DefaultFloatMode float_mode;
  int64_t offered = 0;
  for (const Inquiry::Reply& reply : inquiry.replies) {
    const int64_t count = reply.header.count();
    if (count < 0 || count > found.k ||
        reply.rows.size() != queries * count * (sizeof(int64_t) + SizeOf(score_dtype))) {
      return Internal("a server sent ", reply.rows.size(), " bytes as ", count,
                      " rows for each of ", queries, " queries");
    }
    offered += count;
  }
  if (offered < found.k) {
    size_t kept = 0;
    for (size_t i = 0; i < found.ids.size(); ++i) {
      if (static_cast<int64_t>(i) % found.k >= offered) continue;
      found.ids[kept] = found.ids[i];
      found.scores[kept++] = found.scores[i];
    }
    found.ids.resize(kept);
    found.scores.resize(kept);
    found.k = offered;
  }
  for (size_t query = 0; query < queries && found.k > 0; ++query) {
    TopK top(found.k, static_cast<NearestMetric>(metric));
    for (const Inquiry::Reply& reply : inquiry.replies) {
      const size_t count = reply.header.count();
      const std::byte* scores = reply.rows.data() + queries * count * sizeof(int64_t);
      for (size_t at = query * count; at < (query + 1) * count; ++at) {
        top.Add({LoadElement<int64_t>(reply.rows.data(), at),
                 score_dtype == DType::kFloat64 ? LoadElement<double>(scores, at)
                                                : LoadElement<float>(scores, at)});
      }
    }
    const std::vector<Neighbor> best = top.Take();
    if (std::ssize(best) != found.k) return Internal("the servers sent an id twice");
    for (const Neighbor& neighbor : best) {
      found.ids.push_back(neighbor.id);
      found.scores.push_back(neighbor.score);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Neighbors> Table::Nearest(const TensorView& queries, int64_t k,
                                         Metric metric) const {
  const std::string call = Cat("nearest in ", Quote(name()));
  RF_ASSIGN_OR_RETURN(const int64_t count,
                      Annotate(CheckNearestCall(*handle_, queries, k, metric), call));
  Neighbors found{k};
  // The replies tell if the table has fewer than k rows, but batches are better planned knowing it.
  if (count == 0 || k > kNearestBatchResults / count) {
    RF_ASSIGN_OR_RETURN(const int64_t size, Size());
    found.k = std::min(k, size);
  }
  if (found.k > static_cast<int64_t>(kMaxNeighbors)) {
    return InvalidArgument(call, ": k is ", k, ", and may be at most ", kMaxNeighbors);
  }

  const int64_t query_bytes = row_elements() * SizeOf(queries.dtype());
  for (int64_t first = 0; first < count && found.k > 0;) {
    const int64_t fitting =
        std::min(kNearestBatchResults / found.k, kNearestBatchBytes / query_bytes);
    const int64_t batch =
        std::min(std::clamp<int64_t>(fitting, 1, kMaxNearestQueries), count - first);
    Inquiry inquiry;
    v1::RowsRequest::Nearest& nearest = *inquiry.header.mutable_nearest();
    nearest.set_k(found.k);
    nearest.set_metric(static_cast<v1::RowsRequest::Nearest::Metric>(metric));
    inquiry.rows = std::span(queries.data() + first * query_bytes, batch * query_bytes);
    Operation operation = Operation::Inquire(Operation::Kind::kNearest, handle_, inquiry);
    RF_RETURN_IF_ERROR(core_->Run({&operation, 1}));
    RF_RETURN_IF_ERROR(
        Annotate(MergeNeighbors(inquiry, batch, queries.dtype(), metric, found), call));
    first += batch;
  }
  return found;
}

}  // namespace rowfleet
