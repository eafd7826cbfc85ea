// Times the CPU's kernels on one thread: each built-in beside a bare read and write of the same
// bytes, and each expression beside its built-in twin.
#include <cstdio>
#include <functional>
#include <memory>
#include <random>

#include "base/status.h"
#include "cli/bench/interleaved_timer.h"
#include "kernels/update.h"
#include "net/shm/segment.h"

namespace rowfleet {
namespace {

constexpr int64_t kRows = 1'000'000;
constexpr size_t kWidth = 128;
constexpr size_t kPushedRows = 16384;

// It adds the pushed row to that row of every array, with the kernels' prefetching and their
// widest vectors.
#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
void BareUpdate(std::span<const RowArray> arrays, std::span<const int64_t> ids, const float* values) {
  for (size_t i = 0; i < ids.size(); ++i) {
    const size_t next = std::min(i + PrefetchDistanceFor(arrays.size()), ids.size() - 1);
    const int64_t ahead = ids[next];
    PrefetchRow(reinterpret_cast<const std::byte*>(values + next * kWidth), kWidth * sizeof(float));
    for (const RowArray& array : arrays) {
      const size_t width = array.row_elements;
      PrefetchRow(array.data + ahead * width * sizeof(float), width * sizeof(float));
      float* row = reinterpret_cast<float*>(array.data) + ids[i] * width;
      for (size_t j = 0; j < width; ++j) row[j] += values[i * kWidth + j];
    }
  }
}

// A table and its state, in the memory that a server would use.
class BenchTable {
 public:
  absl::Status Make(const Handler& handler) {
    const Shape shape = {kRows, kWidth};
    RF_ASSIGN_OR_RETURN(rule_, UpdateRule::From(handler, DType::kFloat32));
    RF_RETURN_IF_ERROR(Add(shape));
    for (const StateSpec& state : rule_.State(DType::kFloat32, shape))
      RF_RETURN_IF_ERROR(Add(state.shape));
    // Positive, so that what the floor leaves in the state is something that an optimizer could.
    std::mt19937 random(1);
    for (float& value : values_) value = std::uniform_real_distribution<float>(0.1F, 1)(random);
    return absl::OkStatus();
  }

  absl::Status Push(std::span<const int64_t> ids) {
    for (size_t i = 0; i < ids.size(); ++i) {
      rows_[i] = LocalRow{ids[i]};
      pointers_[i] = reinterpret_cast<const std::byte*>(&values_[i * kWidth]);
    }
    ApplyUpdate({rule_, arrays_[0], std::span(arrays_).subspan(1), &segments_[0]->versions(), rows_,
                 pointers_},
                pool_);
    return absl::OkStatus();
  }

  absl::Status PushBare(std::span<const int64_t> ids) const {
    BareUpdate(arrays_, ids, values_.data());
    return absl::OkStatus();
  }

 private:
  absl::Status Add(const Shape& shape) {
    RowArray array{nullptr, DType::kFloat32, kRows, RowElements(shape)};
    const size_t bytes = kRows * array.row_bytes();
    RF_ASSIGN_OR_RETURN(segments_.emplace_back(), Segment::Create({}, bytes));
    array.data = segments_.back()->data();
    arrays_.push_back(array);
    return segments_.back()->Populate(0, bytes);
  }

  UpdateRule rule_;
  std::vector<std::shared_ptr<Segment>> segments_;
  std::vector<RowArray> arrays_;
  std::vector<float> values_ = std::vector<float>(kPushedRows * kWidth);
  std::vector<LocalRow> rows_{kPushedRows};
  std::vector<const std::byte*> pointers_{kPushedRows};
  ThreadPool pool_{1};
};

absl::Status Measure(const Handler& built_in, const std::optional<Handler>& expression) {
  BenchTable table;
  RF_RETURN_IF_ERROR(table.Make(built_in));
  const auto push = std::bind_front(&BenchTable::Push, &table);
  RF_ASSIGN_OR_RETURN(InterleavedTimer::Result result,
                      InterleavedTimer(kRows, 1).Run(
                          kPushedRows, push, std::bind_front(&BenchTable::PushBare, &table)));
  std::printf("%-16s %5.2f %9.2f %6.2f", built_in.name.c_str(), result.product_seconds * 1e3,
              result.floor_seconds * 1e3, result.product_seconds / result.floor_seconds);
  if (expression) {
    BenchTable twin;
    RF_RETURN_IF_ERROR(twin.Make(*expression));
    RF_ASSIGN_OR_RETURN(result, InterleavedTimer(kRows, 1).Run(
                                    kPushedRows, std::bind_front(&BenchTable::Push, &twin), push));
    std::printf(" %22.2f", result.product_seconds / result.floor_seconds);
  }
  std::puts("");
  return absl::OkStatus();
}

absl::Status MeasureAll() {
  std::puts("16384 random rows of 1000000 x 128 float32, one thread; medians\n");
  std::puts("handler             ms  floor ms  ratio  expression / built-in");
  RF_RETURN_IF_ERROR(Measure({"add"}, Handler{"row += value"}));
  RF_RETURN_IF_ERROR(
      Measure({"sgd", {{"momentum", 0.9}}}, Handler{"u = 0.9 * u + value; row -= 0.01 * u"}));
  RF_RETURN_IF_ERROR(
      Measure({"adagrad"}, Handler{"s += value * value; row -= 0.01 * value / (sqrt(s) + 1e-10)"}));
  RF_RETURN_IF_ERROR(Measure({"rowwise_adagrad"}, std::nullopt));
  // An expression has no number of its own for a row, so the step is a parameter.
  return Measure(
      {"adam"},
      Handler{"m = 0.9 * m + 0.1 * value; v = 0.999 * v + 0.001 * value ** 2\n"
              "row -= 0.001 / (1 - 0.9 ** step) * m / (sqrt(v / (1 - 0.999 ** step)) + 1e-8)",
              {{"step", 10}}});
}

}  // namespace
}  // namespace rowfleet

int main() {
  const absl::Status status = rowfleet::MeasureAll();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
