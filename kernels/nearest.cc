#include "kernels/nearest.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "absl/functional/function_ref.h"
#include "base/float_mode.h"
#include "base/status.h"
#include "kernels/arithmetic.h"
#include "kernels/reduce.h"
#include "kernels/rows.h"

#ifndef ROWFLEET_KERNELS_NEAREST_CC_SHARED_  // Highway includes this file for each instruction set.
#define ROWFLEET_KERNELS_NEAREST_CC_SHARED_
namespace rowfleet {
namespace {

constexpr size_t kPartialSums = 16;

size_t PaddedElements(size_t elements) {
  return (elements + kPartialSums - 1) / kPartialSums * kPartialSums;
}

// One piece of rows, to be scored against all the queries.
struct Scoring {
  NearestMetric metric;
  size_t elements;
  const std::byte* queries;  // As in NearestSearch.
  std::span<const std::atomic<double>> bounds;
  std::byte* rows;  // The kPartialSums elements after the last may be read, and do not count.
  size_t row_count;
  // Is given the scores of consecutive rows, if one of them may be among the query's best.
  absl::FunctionRef<void(size_t query, size_t first_row, std::span<const double> scores)> offer;
};

// Scales a vector by a power of two, so that its squares neither overflow nor all vanish.
template <typename T>
void ScaleNearOne(std::span<T> vector) {
  T largest = 0;
  for (const T element : vector) largest = std::max(largest, std::abs(element));
  if (largest == 0 || std::isinf(largest)) return;
  const int exponent = std::ilogb(largest);
  for (T& element : vector) element = std::ldexp(element, -exponent);
}

}  // namespace
}  // namespace rowfleet
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/nearest.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rowfleet::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Rows are scored in groups of as many as a vector has lanes. Laid end to end, a group's partial
// sums fill 16 vectors, which are computed a quarter at a time. Adding neighbouring lanes four
// times over leaves one vector, with a lane for each row, and is the same tree at any width.
template <typename T>
using ScoreTag = hn::CappedTag<T, kPartialSums>;
template <typename T>
using ScoreVector = hn::Vec<ScoreTag<T>>;

constexpr size_t kQuarters = 4;

// A quarter's rows stay in the first-level cache while this many queries pass.
constexpr size_t kQueriesAtOnce = 32;

// The sums of neighbouring lanes: those of `low`, and then those of `high`.
template <typename T>
HWY_INLINE ScoreVector<T> AddNeighbors(ScoreVector<T> low, ScoreVector<T> high) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Add(low, high);
#else
  const ScoreTag<T> tag;
  return hn::Add(hn::ConcatEven(tag, high, low), hn::ConcatOdd(tag, high, low));
#endif
}

// There is no fused multiply-add, as not every instruction set has one.
template <bool kDistance, typename T>
HWY_INLINE ScoreVector<T> Terms(const T* query, const T* row) {
  const ScoreTag<T> tag;
  if constexpr (kDistance) {
    const ScoreVector<T> difference = hn::Sub(hn::Load(tag, query), hn::LoadU(tag, row));
    return hn::Mul(difference, difference);
  } else {
    return hn::Mul(hn::Load(tag, query), hn::LoadU(tag, row));
  }
}

// Writes a vector for each quarter of each query to `out`, which SumOfQuarters() finishes. If the
// group is short of rows, its last stands in for the others.
template <bool kDistance, typename T>
HWY_NOINLINE void SumQuarters(const T* queries, size_t query_count, const T* rows, size_t row_count,
                              size_t elements, T* HWY_RESTRICT out) {
  const ScoreTag<T> tag;
  const size_t lanes = hn::Lanes(tag);
  const size_t whole = elements / kPartialSums * kPartialSums;
  const size_t padded = PaddedElements(elements);
  for (size_t quarter = 0; quarter < kQuarters; ++quarter) {
    // Where each of the quarter's four vectors begins, among its row's partial sums and in memory.
    std::array<size_t, 4> lane;
    std::array<const T*, 4> row;
    for (size_t i = 0; i < 4; ++i) {
      lane[i] = 4 * quarter * lanes % kPartialSums + i * lanes % kPartialSums;
      const size_t index = (4 * quarter + i) * lanes / kPartialSums;
      row[i] = rows + std::min(index, row_count - 1) * elements + lane[i];
    }
    const auto tail = [&](size_t i) { return std::max(elements - whole, lane[i]) - lane[i]; };
    const auto tail0 = hn::FirstN(tag, tail(0));
    const auto tail1 = hn::FirstN(tag, tail(1));
    const auto tail2 = hn::FirstN(tag, tail(2));
    const auto tail3 = hn::FirstN(tag, tail(3));
    for (size_t q = 0; q < query_count; ++q) {
      const T* query = queries + q * padded;
      ScoreVector<T> sum0 = hn::Zero(tag);
      ScoreVector<T> sum1 = sum0;
      ScoreVector<T> sum2 = sum0;
      ScoreVector<T> sum3 = sum0;
      for (size_t at = 0; at < whole; at += kPartialSums) {
        sum0 = hn::Add(sum0, Terms<kDistance>(query + lane[0] + at, row[0] + at));
        sum1 = hn::Add(sum1, Terms<kDistance>(query + lane[1] + at, row[1] + at));
        sum2 = hn::Add(sum2, Terms<kDistance>(query + lane[2] + at, row[2] + at));
        sum3 = hn::Add(sum3, Terms<kDistance>(query + lane[3] + at, row[3] + at));
      }
      if (whole < elements) {
        query += whole;
        sum0 = hn::Add(
            sum0, hn::IfThenElseZero(tail0, Terms<kDistance>(query + lane[0], row[0] + whole)));
        sum1 = hn::Add(
            sum1, hn::IfThenElseZero(tail1, Terms<kDistance>(query + lane[1], row[1] + whole)));
        sum2 = hn::Add(
            sum2, hn::IfThenElseZero(tail2, Terms<kDistance>(query + lane[2], row[2] + whole)));
        sum3 = hn::Add(
            sum3, hn::IfThenElseZero(tail3, Terms<kDistance>(query + lane[3], row[3] + whole)));
      }
      hn::Store(AddNeighbors<T>(AddNeighbors<T>(sum0, sum1), AddNeighbors<T>(sum2, sum3)), tag,
                out + (q * kQuarters + quarter) * lanes);
    }
  }
}

template <typename T>
HWY_INLINE ScoreVector<T> SumOfQuarters(const T* quarters) {
  const ScoreTag<T> tag;
  const size_t lanes = hn::Lanes(tag);
  return AddNeighbors<T>(
      AddNeighbors<T>(hn::Load(tag, quarters), hn::Load(tag, quarters + lanes)),
      AddNeighbors<T>(hn::Load(tag, quarters + 2 * lanes), hn::Load(tag, quarters + 3 * lanes)));
}

// The lengths of a group's rows, with 1 for a row of zeros. Rows that are too long or too short to
// be squared are first scaled, which does not change a cosine.
template <typename T>
ScoreVector<T> RowLengths(const T* zeros, T* rows, size_t row_count, size_t elements) {
  const ScoreTag<T> tag;
  constexpr T kLeast = 0x1p-80;
  constexpr T kMost = 0x1p100;
  alignas(64) std::array<T, kQuarters * kPartialSums> sums;
  SumQuarters<true>(zeros, 1, rows, row_count, elements, sums.data());
  ScoreVector<T> squares = SumOfQuarters(sums.data());
  if (!hn::AllFalse(tag, hn::Or(hn::Lt(squares, hn::Set(tag, kLeast)),
                                hn::Gt(squares, hn::Set(tag, kMost))))) {
    hn::Store(squares, tag, sums.data());
    for (size_t i = 0; i < row_count; ++i) {
      if (sums[i] < kLeast || sums[i] > kMost) ScaleNearOne<T>({rows + i * elements, elements});
    }
    SumQuarters<true>(zeros, 1, rows, row_count, elements, sums.data());
    squares = SumOfQuarters(sums.data());
  }
  return hn::IfThenElse(hn::Eq(squares, hn::Zero(tag)), hn::Set(tag, T{1}), hn::Sqrt(squares));
}

template <typename T>
void ScoreTyped(const Scoring& scoring) {
  const ScoreTag<T> tag;
  const size_t lanes = hn::Lanes(tag);
  const size_t elements = scoring.elements;
  const size_t padded = PaddedElements(elements);
  const size_t query_count = scoring.bounds.size();
  const auto* queries = reinterpret_cast<const T*>(scoring.queries);
  const bool is_distance = scoring.metric == NearestMetric::kL2;
  const bool is_cosine = scoring.metric == NearestMetric::kCosine;
  const auto sum_quarters = is_distance ? &SumQuarters<true, T> : &SumQuarters<false, T>;
  alignas(64) std::array<T, kQueriesAtOnce * kQuarters * kPartialSums> quarters;

  for (size_t first_row = 0; first_row < scoring.row_count; first_row += lanes) {
    T* rows = reinterpret_cast<T*>(scoring.rows) + first_row * elements;
    const size_t row_count = std::min(lanes, scoring.row_count - first_row);
    const ScoreVector<T> lengths =
        is_cosine ? RowLengths(queries + query_count * padded, rows, row_count, elements)
                  : hn::Zero(tag);
    for (size_t first = 0; first < query_count; first += kQueriesAtOnce) {
      const size_t count = std::min(kQueriesAtOnce, query_count - first);
      sum_quarters(queries + first * padded, count, rows, row_count, elements, quarters.data());
      for (size_t q = 0; q < count; ++q) {
        T* sums = quarters.data() + q * kQuarters * lanes;
        ScoreVector<T> scores = SumOfQuarters(sums);
        // Rows are ranked by the distance that is reported, as two squares may have one root.
        if (is_distance) scores = hn::Sqrt(scores);
        if (is_cosine) scores = hn::Div(scores, lengths);
        const ScoreVector<T> bound =
            hn::Set(tag, static_cast<T>(scoring.bounds[first + q].load(std::memory_order_relaxed)));
        if (HWY_LIKELY(
                hn::AllTrue(tag, is_distance ? hn::Gt(scores, bound) : hn::Lt(scores, bound)))) {
          continue;
        }
        hn::Store(scores, tag, sums);
        std::array<double, kPartialSums> offered;
        std::copy_n(sums, lanes, offered.begin());
        scoring.offer(first + q, first_row, {offered.data(), row_count});
      }
    }
  }
}

void ScoreRows(const Scoring& scoring, DType dtype) {
  (dtype == DType::kFloat64 ? &ScoreTyped<double> : &ScoreTyped<float>)(scoring);
}

}  // namespace
}  // namespace rowfleet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rowfleet {
namespace {

HWY_EXPORT(ScoreRows);

constexpr double kNoScore = std::numeric_limits<double>::quiet_NaN();

// Enough cache lines for the elements, and for the kernel to read past them.
size_t LinesFor(size_t elements, DType dtype) {
  return (elements + kPartialSums) * SizeOf(dtype) / 64 + 1;
}

template <typename T>
void ScaleToLengthOne(std::byte* query, size_t elements) {
  const std::span<T> vector(reinterpret_cast<T*>(query), elements);
  ScaleNearOne(vector);
  double squares = 0;
  for (const double element : vector) squares += element * element;
  if (squares == 0) return;
  const double length = std::sqrt(squares);
  for (T& element : vector) element = static_cast<T>(element / length);
}

}  // namespace

TopK::TopK(size_t k, NearestMetric metric) : k_(k), lowest_first_(metric == NearestMetric::kL2) {
  candidates_.reserve(2 * k);
}

bool TopK::IsBetter(const Neighbor& a, const Neighbor& b) const {
  if (a.score < b.score) return lowest_first_;
  if (a.score > b.score) return !lowest_first_;
  if (std::isnan(a.score) != std::isnan(b.score)) return std::isnan(b.score);
  return a.id < b.id;
}

void TopK::Add(Neighbor neighbor) {
  if (kth_ && !IsBetter(neighbor, *kth_)) return;
  // Processors differ in the bits of the NaNs that they make.
  if (std::isnan(neighbor.score)) neighbor.score = kNoScore;
  candidates_.push_back(neighbor);
  if (candidates_.size() == 2 * k_) Prune();
}

double TopK::bound() const { return kth_ ? kth_->score : kNoScore; }

void TopK::Prune() {
  // Repeated ids go first, or they would take the places of others.
  std::sort(candidates_.begin(), candidates_.end(), [this](const Neighbor& a, const Neighbor& b) {
    return a.id != b.id ? a.id < b.id : IsBetter(a, b);
  });
  candidates_.erase(std::unique(candidates_.begin(), candidates_.end(),
                                [](const Neighbor& a, const Neighbor& b) { return a.id == b.id; }),
                    candidates_.end());
  if (candidates_.size() < k_) return;
  std::nth_element(candidates_.begin(), candidates_.begin() + (k_ - 1), candidates_.end(),
                   [this](const Neighbor& a, const Neighbor& b) { return IsBetter(a, b); });
  candidates_.resize(k_);
  kth_ = candidates_.back();
}

std::vector<Neighbor> TopK::Take() {
  Prune();
  std::sort(candidates_.begin(), candidates_.end(),
            [this](const Neighbor& a, const Neighbor& b) { return IsBetter(a, b); });
  return std::move(candidates_);
}

absl::Status CheckQueries(std::span<const std::byte> queries, DType dtype, size_t row_elements) {
  if (!IsFloating(dtype)) {
    return InvalidArgument("nearest needs a floating-point table, not ", NameOf(dtype));
  }
  const DType exact = ExactDType(dtype);
  if (queries.size() % (row_elements * SizeOf(exact)) != 0) {
    return InvalidArgument("a query is ", row_elements, " elements of ", NameOf(exact),
                           ", and there are ", queries.size(), " bytes of queries");
  }
  for (size_t i = 0; i < queries.size() / SizeOf(exact); ++i) {
    const double element = exact == DType::kFloat64 ? LoadElement<double>(queries.data(), i)
                                                    : LoadElement<float>(queries.data(), i);
    if (std::isfinite(element)) continue;
    return InvalidArgument("element ", i % row_elements, " of query ", i / row_elements, " is ",
                           element, ", and must be finite");
  }
  return absl::OkStatus();
}

NearestSearch::NearestSearch(const Options& options, std::span<const std::byte> queries)
    : options_(options),
      bounds_(queries.size() / (options.row_elements * SizeOf(ExactDType(options.dtype)))),
      best_(bounds_.size()) {
  const DefaultFloatMode float_mode;
  const DType exact = ExactDType(options.dtype);
  const size_t padded = PaddedElements(options.row_elements);
  const size_t query_bytes = options.row_elements * SizeOf(exact);
  const auto scale =
      exact == DType::kFloat64 ? &ScaleToLengthOne<double> : &ScaleToLengthOne<float>;
  queries_.resize(LinesFor((best_.size() + 1) * padded, exact));
  for (size_t q = 0; q < best_.size(); ++q) {
    std::byte* query = reinterpret_cast<std::byte*>(queries_.data()) + q * padded * SizeOf(exact);
    std::memcpy(query, queries.data() + q * query_bytes, query_bytes);
    if (options.metric == NearestMetric::kCosine) scale(query, options.row_elements);
    bounds_[q] = kNoScore;
    best_[q] = std::make_unique<Best>(options);
  }
}

NearestSearch::Piece NearestSearch::MakePiece(size_t rows) const {
  const size_t elements = rows * options_.row_elements;
  const DType exact = ExactDType(options_.dtype);
  Piece piece;
  piece.stored_.resize(LinesFor(elements, options_.dtype));
  if (exact != options_.dtype) piece.widened_.resize(LinesFor(elements, exact));
  return piece;
}

void NearestSearch::Add(Piece& piece, std::span<const int64_t> ids) {
  const DefaultFloatMode float_mode;
  const DType exact = ExactDType(options_.dtype);
  std::byte* rows = piece.rows();
  if (exact != options_.dtype) {
    rows = reinterpret_cast<std::byte*>(piece.widened_.data());
    Convert(piece.rows(), options_.dtype, ids.size() * options_.row_elements, rows, exact);
  }
  const auto offer = [&](size_t query, size_t first_row, std::span<const double> scores) {
    Best& best = *best_[query];
    MutexLock lock(best.mutex);
    for (size_t i = 0; i < scores.size(); ++i) best.top.Add({ids[first_row + i], scores[i]});
    bounds_[query].store(best.top.bound(), std::memory_order_relaxed);
  };
  const Scoring scoring{options_.metric,
                        options_.row_elements,
                        reinterpret_cast<const std::byte*>(queries_.data()),
                        bounds_,
                        rows,
                        ids.size(),
                        offer};
  HWY_DYNAMIC_DISPATCH(ScoreRows)(scoring, exact);
}

std::vector<Neighbor> NearestSearch::Take(size_t query) {
  const DefaultFloatMode float_mode;
  Best& best = *best_[query];
  MutexLock lock(best.mutex);
  return best.top.Take();
}

}  // namespace rowfleet
#endif
