// The exact search for the rows that score best against each of several queries.
//
// A score is computed in the table's ExactDType(), in one order: term j of a row goes to partial
// sum j % 16, and the 16 sums are then added as a balanced tree of neighbours. So a score depends
// on its query and its row alone, and not on the instruction set, the threads or the other rows.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "rowfleet/dtype.h"

namespace rowfleet {

// The most queries in one search, and the most neighbours for all of them together.
inline constexpr size_t kMaxNearestQueries = 1024;
inline constexpr size_t kMaxNeighbors = size_t{1} << 20;

// In the order of RowsRequest.Nearest.Metric.
enum class NearestMetric { kDot, kCosine, kL2 };

struct Neighbor {
  int64_t id;
  double score;
};

// Keeps the best k of the neighbours that it is given, in room for 2k. Of equal scores the lower id
// is the better, and NaN is the worst. An id that is given twice counts once, with its better
// score. Not thread-safe.
class TopK {
 public:
  TopK(size_t k, NearestMetric metric);  // `k` is at least 1.

  void Add(Neighbor neighbor);

  // No score that is worse than this can be among the best. It is NaN while any can.
  double bound() const;

  // The best first. Call it once.
  std::vector<Neighbor> Take();

 private:
  bool IsBetter(const Neighbor& a, const Neighbor& b) const;
  void Prune();

  size_t k_;
  bool lowest_first_;
  std::vector<Neighbor> candidates_;
  std::optional<Neighbor> kth_;  // As of the last Prune().
};

// Fails unless the table's `dtype` is floating, and `queries` is whole rows of finite numbers in
// its ExactDType(). They need not be aligned.
absl::Status CheckQueries(std::span<const std::byte> queries, DType dtype, size_t row_elements);

// One search, which is given a table's rows a piece at a time, in any order. Several threads may
// call Add() at once, each with a Piece of its own.
class NearestSearch {
  struct alignas(64) CacheLine {
    std::array<std::byte, 64> bytes;
  };

 public:
  struct Options {
    NearestMetric metric;
    DType dtype;  // The table's.
    size_t row_elements;
    size_t k;  // At least 1.
  };

  // Room for some rows, aligned and padded as the kernel needs.
  class Piece {
   public:
    // Where the caller puts the rows, in the table's dtype.
    std::byte* rows() { return reinterpret_cast<std::byte*>(stored_.data()); }

   private:
    friend class NearestSearch;

    std::vector<CacheLine> stored_;
    std::vector<CacheLine> widened_;  // For a 16-bit dtype.
  };

  // A piece is scored fastest if its number of rows is a multiple of this.
  static constexpr size_t kRowsAtOnce = 16;

  // Copies `queries`, which CheckQueries() must have passed.
  NearestSearch(const Options& options, std::span<const std::byte> queries);

  size_t queries() const { return bounds_.size(); }

  Piece MakePiece(size_t rows) const;

  // Scores the first rows of `piece`, one for each id, and may overwrite them.
  void Add(Piece& piece, std::span<const int64_t> ids);

  // The best rows for a query, of which every query has as many. Call it once for each.
  std::vector<Neighbor> Take(size_t query);

 private:
  struct Best {
    explicit Best(const Options& options) : top(options.k, options.metric) {}

    Mutex mutex;
    TopK top ABSL_GUARDED_BY(mutex);
  };

  const Options options_;
  // Each is padded with zeros to a multiple of 16 elements, and a query of zeros follows the last.
  // For the cosine they have been scaled to a length of 1.
  std::vector<CacheLine> queries_;
  // By query: its TopK's bound(), which the kernel reads with no lock.
  std::vector<std::atomic<double>> bounds_;
  std::vector<std::unique_ptr<Best>> best_;
};

}  // namespace rowfleet
