#include "server/rpc/nearest_search.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/float_mode.h"
#include "base/status.h"
#include "kernels/arithmetic.h"
#include "kernels/nearest.h"

namespace rowfleet {
namespace {

// A piece of a table on the CPU is scored while it is still in the cache. One on a GPU is larger,
// as each copy from there takes a while to start.
constexpr size_t kNearestPieceBytes = 64 << 10;
constexpr size_t kNearestGpuPieceBytes = 512 << 10;
constexpr size_t kNearestPieceRows = 4096;

// A search uses fewer threads if their pieces would take more than this.
constexpr size_t kAllNearestPiecesBytes = 8 << 20;

// The pool's threads are given back this often, so that other loops get their turn.
constexpr Duration kNearestRound{4};

// A search sends an empty reply this often, so that no table is too large for a client's timeout.
constexpr Duration kNearestProgressPeriod{100};

// How the rows of a store are divided among threads.
struct NearestPlan {
  NearestPlan(const RowStore& store, const ArraySpec& spec, int threads) : rows(store.size()) {
    const size_t row_bytes = spec.row_elements * SizeOf(ExactDType(spec.dtype));
    const size_t wanted = store.device().is_host() ? kNearestPieceBytes : kNearestGpuPieceBytes;
    // Long rows too are taken a whole group at a time, within reason.
    constexpr size_t kGroup = NearestSearch::kRowsAtOnce;
    const size_t least = std::clamp<size_t>(kAllNearestPiecesBytes / 8 / row_bytes, 1, kGroup);
    piece_rows = std::clamp(wanted / row_bytes / kGroup * kGroup, least, kNearestPieceRows);
    // A 16-bit piece is held in both dtypes.
    piece_bytes = piece_rows * (row_bytes + row_bytes / 2 + sizeof(int64_t) + sizeof(LocalRow));
    const size_t pieces = (rows + piece_rows - 1) / piece_rows;
    tasks = std::clamp<size_t>(std::min(pieces, kAllNearestPiecesBytes / piece_bytes), 1, threads);
  }

  int64_t rows;
  int64_t piece_rows;
  size_t piece_bytes;
  int tasks;
};

// Gives every row to `search`, in rounds, and calls `between_rounds` after each but the last.
absl::Status SearchAllRows(Shard& shard, const ResolvedRows& target, const NearestPlan& plan,
                           NearestSearch& search, ThreadPool& pool,
                           const std::function<absl::Status()>& between_rounds) {
  std::vector<NearestSearch::Piece> pieces;
  pieces.reserve(plan.tasks);
  for (int task = 0; task < plan.tasks; ++task) pieces.push_back(search.MakePiece(plan.piece_rows));
  std::vector<absl::Status> results(plan.tasks);
  std::atomic<int64_t> next_row = 0;
  const auto search_until = [&](Time end, NearestSearch::Piece& piece) -> absl::Status {
    do {
      const int64_t first = next_row.fetch_add(plan.piece_rows, std::memory_order_relaxed);
      if (first >= plan.rows) break;
      const RowRange range{first, std::min(plan.piece_rows, plan.rows - first)};
      RF_ASSIGN_OR_RETURN(const std::vector<int64_t> ids,
                          shard.CopyRange(*target.table, target.array, range, piece.rows()));
      search.Add(piece, ids);
    } while (Clock::now() < end);
    return absl::OkStatus();
  };
  while (true) {
    const Time end = After(kNearestRound);
    pool.Run(plan.tasks, [&](int task) { results[task] = search_until(end, pieces[task]); });
    for (const absl::Status& result : results) RF_RETURN_IF_ERROR(result);
    if (next_row >= plan.rows) return absl::OkStatus();
    RF_RETURN_IF_ERROR(between_rounds());
  }
}

// The rows of the replies, as rows.proto lays them out. Sets the header's count.
std::vector<std::byte> EncodeNeighbors(NearestSearch& search, DType score_dtype,
                                       ReplyWriter::Header& header) {
  const DefaultFloatMode float_mode;
  std::vector<std::byte> bytes;
  for (size_t query = 0; query < search.queries(); ++query) {
    const std::vector<Neighbor> best = search.Take(query);
    const size_t total = search.queries() * best.size();
    header.set_count(std::ssize(best));
    bytes.resize(total * (sizeof(int64_t) + SizeOf(score_dtype)));
    std::byte* scores = bytes.data() + total * sizeof(int64_t);
    for (size_t at = query * best.size(); const Neighbor& neighbor : best) {
      std::memcpy(bytes.data() + at * sizeof(int64_t), &neighbor.id, sizeof(int64_t));
      if (score_dtype == DType::kFloat64) {
        StoreElement<double>(neighbor.score, scores, at);
      } else {
        StoreElement<float>(static_cast<float>(neighbor.score), scores, at);
      }
      ++at;
    }
  }
  return bytes;
}

absl::StatusOr<NearestSearch::Options> CheckNearestRequest(const ReceivedRequest& request,
                                                           const ResolvedRows& target,
                                                           int64_t table_rows) {
  const v1::RowsRequest::Nearest& nearest = request.header.nearest();
  if (!target.ids.empty()) {
    return InvalidArgument("nearest takes no ids, and there are ", target.ids.size());
  }
  if (nearest.k() == 0) return InvalidArgument("k is 0, and must be at least 1");
  if (!v1::RowsRequest::Nearest::Metric_IsValid(nearest.metric())) {
    return InvalidArgument("there is no metric number ", nearest.metric());
  }
  const ArraySpec& spec = target.spec();
  return NearestSearch::Options{static_cast<NearestMetric>(nearest.metric()), spec.dtype,
                                spec.row_elements, std::clamp<size_t>(table_rows, 1, nearest.k())};
}

}  // namespace

absl::StatusOr<size_t> ServeNearest(const PrimaryLease& lease, const WaitLimit& limit,
                                    const ReceivedRequest& request, const ResolvedRows& target,
                                    ServerContext& server, ReplyWriter& replies) {
  const NearestPlan plan(*target.table->store, target.spec(), server.pool.threads());
  RF_ASSIGN_OR_RETURN(const NearestSearch::Options options,
                      CheckNearestRequest(request, target, plan.rows));
  const DType exact = ExactDType(options.dtype);
  const size_t query_bytes = TotalBytes(request.rows);
  const size_t queries = query_bytes / (options.row_elements * SizeOf(exact));
  if (queries > kMaxNearestQueries || queries * options.k > kMaxNeighbors) {
    return InvalidArgument("a request takes at most ", kMaxNearestQueries, " queries and gives ",
                           kMaxNeighbors, " rows, and this has ", queries, " queries with k of ",
                           options.k, "; send fewer at a time");
  }
  // Each result is two candidates, and a part of the reply.
  RF_ASSIGN_OR_RETURN(const MemoryBudget::Reservation memory,
                      server.budget.Hold(3 * query_bytes + plan.tasks * plan.piece_bytes +
                                         3 * queries * options.k * sizeof(Neighbor)));
  std::vector<std::byte> joined(query_bytes);
  PieceReader(request.rows).CopyTo(joined.data(), query_bytes);
  RF_RETURN_IF_ERROR(CheckQueries(joined, options.dtype, options.row_elements));
  if (queries == 0) return InvalidArgument("there are no queries");

  NearestSearch search(options, joined);
  Time next_progress = After(kNearestProgressPeriod);
  const auto between_rounds = [&]() -> absl::Status {
    RF_RETURN_IF_ERROR(limit.Check());
    if (Clock::now() < next_progress) return absl::OkStatus();
    next_progress = After(kNearestProgressPeriod);
    RF_RETURN_IF_ERROR(lease.Confirm(limit));
    RF_RETURN_IF_ERROR(lease.shard().FindTable(target.table->id).status());
    ReplyWriter::Header progress;
    progress.set_more(true);
    replies.Send(absl::OkStatus(), progress);
    return replies.open() ? absl::OkStatus() : absl::CancelledError("the caller is gone");
  };
  RF_RETURN_IF_ERROR(
      SearchAllRows(lease.shard(), target, plan, search, server.pool, between_rounds));
  // This process may have been paused, and replaced, at any moment while it read.
  RF_RETURN_IF_ERROR(lease.Confirm(limit));

  ReplyWriter::Header header;
  const std::vector<std::byte> bytes = EncodeNeighbors(search, exact, header);
  replies.SendInParts(header, bytes, request.header.reply_bytes());
  return bytes.size();
}

}  // namespace rowfleet
