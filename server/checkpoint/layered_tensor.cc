#include "server/checkpoint/layered_tensor.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/status.h"

namespace rowfleet {
namespace {

constexpr int64_t kIndexBlockRows = 8192;

absl::StatusOr<std::vector<int64_t>> ReadIndexBlock(const StoredTensor& index, int64_t block) {
  const int64_t first = block * kIndexBlockRows;
  std::vector<int64_t> places(std::min(kIndexBlockRows, index.shape[0] - first));
  std::iota(places.begin(), places.end(), first);
  const auto read = [&]<typename T>(std::vector<T> rows) -> absl::StatusOr<std::vector<int64_t>> {
    RF_RETURN_IF_ERROR(
        DiskFault(index.ReadRows(places, reinterpret_cast<std::byte*>(rows.data()))));
    return std::vector<int64_t>(rows.begin(), rows.end());
  };
  return index.dtype == DType::kInt32 ? read(std::vector<int32_t>(places.size()))
                                      : read(std::vector<int64_t>(places.size()));
}

}  // namespace

absl::Status LayeredTensor::AddIncrement(StoredTensor values, StoredTensor index, int64_t most_rows,
                                         const Watch& watch) {
  if (index.shape != Shape{values.shape[0]} ||
      (index.dtype != DType::kInt32 && index.dtype != DType::kInt64)) {
    return FailedPrecondition(index.Describe(), " is ", NameOf(index.dtype), " ",
                              FormatShape(index.shape), ", and must be an int32 or int64 for each",
                              " of the ", values.shape[0], " rows of ", Quote(values.name));
  }
  Increment increment{std::move(values), std::move(index)};
  const StoredTensor& listing = increment.index;
  int64_t last = -1;
  int64_t rows = rows_;
  for (int64_t block = 0; block * kIndexBlockRows < listing.shape[0]; ++block) {
    RF_RETURN_IF_ERROR(watch());
    RF_ASSIGN_OR_RETURN(const std::vector<int64_t> listed, ReadIndexBlock(listing, block));
    increment.block_starts.push_back(listed.front());
    for (const int64_t row : listed) {
      if (row <= last || row >= most_rows) {
        return FailedPrecondition(listing.Describe(), " does not list ascending rows below ",
                                  most_rows);
      }
      if (row > rows) {
        return FailedPrecondition(listing.Describe(), " lists row ", row,
                                  ", and no checkpoint of its chain has row ", rows);
      }
      if (row == rows) ++rows;
      last = row;
    }
  }
  rows_ = rows;
  increments_.push_back(std::move(increment));
  return absl::OkStatus();
}

absl::Status LayeredTensor::Increment::Overlay(std::span<const int64_t> rows,
                                               std::byte* out) const {
  const auto blocks_up_to = [&](int64_t row) {
    return std::ranges::upper_bound(block_starts, row) - block_starts.begin();
  };
  std::vector<int64_t> places;    // In `values`.
  std::vector<size_t> positions;  // In `rows`.
  size_t next = 0;
  const int64_t end = blocks_up_to(rows.back());
  for (int64_t block = std::max<int64_t>(blocks_up_to(rows.front()) - 1, 0); block < end; ++block) {
    RF_ASSIGN_OR_RETURN(const std::vector<int64_t> listed, ReadIndexBlock(index, block));
    for (int64_t at = 0; next < rows.size() && at < std::ssize(listed);) {
      if (listed[at] < rows[next]) {
        ++at;
        continue;
      }
      if (listed[at] == rows[next]) {
        places.push_back(block * kIndexBlockRows + at);
        positions.push_back(next);
      }
      ++next;
    }
  }
  if (places.empty()) return absl::OkStatus();
  const size_t width = values.row_bytes();
  std::vector<std::byte> found(places.size() * width);
  RF_RETURN_IF_ERROR(DiskFault(values.ReadRows(places, found.data())));
  for (size_t i = 0; i < places.size(); ++i)
    std::memcpy(out + positions[i] * width, &found[i * width], width);
  return absl::OkStatus();
}

absl::Status LayeredTensor::Read(std::span<const int64_t> rows, std::byte* out,
                                 const Watch& watch) const {
  if (rows.empty()) return absl::OkStatus();
  RF_RETURN_IF_ERROR(watch());
  const size_t in_whole = std::ranges::lower_bound(rows, whole_.shape[0]) - rows.begin();
  RF_RETURN_IF_ERROR(DiskFault(whole_.ReadRows(rows.first(in_whole), out)));
  for (const Increment& increment : increments_) {
    RF_RETURN_IF_ERROR(watch());
    RF_RETURN_IF_ERROR(increment.Overlay(rows, out));
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
