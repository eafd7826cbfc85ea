#include "server/storage/repeat_reducer.h"

#include <algorithm>
#include <cstring>

#include "kernels/reduce.h"

namespace rowfleet {
namespace {

void AppendPieces(const Pieces& pieces, std::vector<std::byte>& bytes) {
  for (const std::span<const std::byte> piece : pieces) {
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  }
}

}  // namespace

std::unique_ptr<RepeatReducer> RepeatReducer::For(const UpdateRule& rule, const ArraySpec& array) {
  using Kind = UpdateRule::Kind;
  const auto make = [&](std::optional<ReduceOp> op) {
    return std::unique_ptr<RepeatReducer>(
        new RepeatReducer(array, op, rule.repeats == Repeats::kMean));
  };
  if (rule.kind == Kind::kAssign) return make(std::nullopt);
  if (array.dtype == DType::kBool) return nullptr;
  if (rule.kind == Kind::kMin) return make(ReduceOp::kMin);
  if (rule.kind == Kind::kMax) return make(ReduceOp::kMax);
  const bool is_exact = rule.combines() ? ExactDType(array.dtype) == array.dtype
                                        : rule.kind == Kind::kAdd && !IsFloating(array.dtype);
  return is_exact ? make(ReduceOp::kSum) : nullptr;
}

bool RepeatReducer::MostlyRepeats(const Pieces& ids) {
  PieceReader reader(ids);
  std::vector<int64_t> copy(reader.remaining() / sizeof(int64_t));
  reader.CopyTo(reinterpret_cast<std::byte*>(copy.data()), copy.size() * sizeof(int64_t));
  const auto repeats = copy.end() - std::unique(copy.begin(), copy.end());
  return !copy.empty() && 2 * repeats >= std::ssize(copy);
}

void RepeatReducer::AddIds(const Pieces& ids) {
  id_bytes_ += TotalBytes(ids);
  AppendPieces(ids, partial_id_);
  const size_t whole = partial_id_.size() - partial_id_.size() % sizeof(int64_t);
  for (size_t at = 0; at < whole; at += sizeof(int64_t)) {
    int64_t id = 0;
    std::memcpy(&id, &partial_id_[at], sizeof id);
    if (waiting_ids_.empty() || waiting_ids_.back().id != id) waiting_ids_.push_back({id, 0});
    ++waiting_ids_.back().count;
  }
  partial_id_.erase(partial_id_.begin(), partial_id_.begin() + static_cast<ptrdiff_t>(whole));
}

void RepeatReducer::Add(const Pieces& ids, const Pieces& values) {
  constexpr size_t kMostAtOnce = 1024;
  AddIds(ids);
  value_bytes_ += TotalBytes(values);
  AppendPieces(values, waiting_values_);
  const size_t row_bytes = array_.row_bytes();
  while (!waiting_ids_.empty() && waiting_values_.size() - used_ >= row_bytes) {
    Run& run = waiting_ids_.front();
    const size_t count =
        std::min({run.count, (waiting_values_.size() - used_) / row_bytes, kMostAtOnce});
    ReduceRun({run.id, count}, &waiting_values_[used_]);
    used_ += count * row_bytes;
    run.count -= count;
    if (run.count == 0) waiting_ids_.pop_front();
  }
  if (2 * used_ < waiting_values_.size()) return;
  waiting_values_.erase(waiting_values_.begin(),
                        waiting_values_.begin() + static_cast<ptrdiff_t>(std::exchange(used_, 0)));
}

void RepeatReducer::ReduceRun(Run run, const std::byte* values) {
  const size_t row_bytes = array_.row_bytes();
  const auto [place, is_new] = places_.try_emplace(run.id, counts_.size());
  if (is_new) {
    reduced_.ids.push_back(run.id);
    reduced_.values.resize(reduced_.values.size() + row_bytes);
    counts_.push_back(0);
  }
  counts_[place->second] += run.count;
  std::byte* const total = &reduced_.values[place->second * row_bytes];
  if (!op_) {
    std::memcpy(total, values + (run.count - 1) * row_bytes, row_bytes);
    return;
  }
  inputs_.assign(is_new ? 0 : 1, total);
  for (size_t i = 0; i < run.count; ++i) inputs_.push_back(values + i * row_bytes);
  Reduce({*op_, array_.dtype, array_.row_elements, inputs_, {}, 1, total}, this_thread_);
}

absl::StatusOr<RepeatReducer::Reduced> RepeatReducer::Finish() {
  if (!partial_id_.empty() || !waiting_ids_.empty() || used_ != waiting_values_.size()) {
    return InvalidArgument("there are ", id_bytes_,
                           " bytes of ids, which are 8 bytes each, a row is ", array_.row_bytes(),
                           " bytes, and there are ", value_bytes_, " bytes of rows");
  }
  for (size_t i = 0; averages_ && i < counts_.size(); ++i) {
    std::byte* const total = &reduced_.values[i * array_.row_bytes()];
    inputs_.assign(1, total);
    Reduce({ReduceOp::kSum,
            array_.dtype,
            array_.row_elements,
            inputs_,
            {},
            static_cast<double>(counts_[i]),
            total},
           this_thread_);
  }
  return std::move(reduced_);
}

size_t RepeatReducer::held_bytes() const {
  constexpr size_t kBytesPerDistinctId = 128;  // Here, and while the write is applied.
  return waiting_ids_.size() * sizeof(Run) + waiting_values_.capacity() +
         reduced_.values.capacity() + counts_.size() * kBytesPerDistinctId;
}

}  // namespace rowfleet
