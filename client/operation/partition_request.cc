#include "client/operation/partition_request.h"

#include <cstring>
#include <functional>

#include "client/operation/partial_sums.h"
#include "kernels/repeat_index.h"

namespace rowfleet {
namespace {

// The server answers a read in several replies, so one request may ask for more than a chunk.
constexpr size_t kChunksPerRead = 2;

std::vector<size_t> EvenCuts(size_t rows, size_t rows_per_request) {
  std::vector<size_t> ends;
  for (size_t end = rows_per_request; end < rows; end += rows_per_request) ends.push_back(end);
  ends.push_back(rows);
  return ends;
}

// Over the first `count` of the share's positions. It is left empty where a glance shows that there
// are no repeats.
RepeatIndex IndexRepeats(const PartitionRequest& share, size_t count) {
  RepeatIndex repeats;
  if (count < 2) return repeats;
  std::vector<int64_t> ids(count);
  for (size_t i = 0; i < count; ++i) ids[i] = share.operation->ids[share.positions[i]];
  if (std::ranges::adjacent_find(ids, std::greater_equal()) != ids.end()) {
    repeats.Build<int64_t>(ids);
  }
  return repeats;
}

// Nothing is sent while the ids are indexed, and an id takes about as long as 32 bytes do on a
// fast link. The share of repeats grows about in step with the number of ids, so a sample tells.
bool AskingOncePays(const PartitionRequest& share, size_t row_bytes) {
  constexpr size_t kBytesPerLookup = 32;
  constexpr size_t kSample = 1024;
  const size_t ids = share.positions.size();
  if (row_bytes < 4 * kBytesPerLookup) return false;
  if (ids <= kSample) return true;
  const size_t sampled = IndexRepeats(share, kSample).repeats();
  return static_cast<double>(sampled * ids) / (kSample * kSample) *
             static_cast<double>(row_bytes) >=
         kBytesPerLookup;
}

std::vector<size_t> CutWrite(PartitionRequest& share, size_t rows_per_request) {
  const size_t rows = share.positions.size();
  if (rows <= rows_per_request) return {rows};
  const RepeatIndex repeats = IndexRepeats(share, share.positions.size());
  if (repeats.repeats() == 0) return EvenCuts(rows, rows_per_request);
  std::vector<Position> grouped;
  grouped.reserve(rows);
  std::vector<size_t> ends;
  for (Position first = 0; first < rows; ++first) {
    if (repeats.IsRepeat(first)) continue;
    if (grouped.size() >= (ends.empty() ? 0 : ends.back()) + rows_per_request) {
      ends.push_back(grouped.size());
    }
    for (Position at = first; at != RepeatIndex::kEnd; at = repeats.Next(at)) {
      grouped.push_back(share.positions[at]);
    }
  }
  ends.push_back(rows);
  share.positions = std::move(grouped);
  return ends;
}

void DropRepeats(PartitionRequest& share) {
  const RepeatIndex repeats = IndexRepeats(share, share.positions.size());
  if (repeats.repeats() == 0) return;
  share.copies.reserve(repeats.repeats());
  Position kept = 0;
  for (size_t at = 0; at < share.positions.size(); ++at) {
    if (repeats.IsRepeat(at)) continue;
    for (Position next = repeats.Next(at); next != RepeatIndex::kEnd; next = repeats.Next(next)) {
      share.copies.emplace_back(kept, share.positions[next]);
    }
    share.positions[kept++] = share.positions[at];
  }
  share.positions.resize(kept);
}

std::vector<size_t> CutRead(PartitionRequest& share, size_t chunk_bytes) {
  const size_t row_bytes = share.operation->table->row_bytes();
  if (AskingOncePays(share, row_bytes)) DropRepeats(share);
  return EvenCuts(share.positions.size(),
                  std::clamp<size_t>(kChunksPerRead * chunk_bytes / row_bytes, 1,
                                     chunk_bytes / sizeof(int64_t)));
}

std::vector<PartitionRequest::Piece> CutPooled(const PartitionRequest& share, size_t chunk_bytes) {
  const PartialSums& sums = *share.operation->sums;
  const size_t most_ids = chunk_bytes / (sizeof(int64_t) + sizeof(BagTerm));
  const size_t most_bags = kChunksPerRead * chunk_bytes / share.operation->fetched_row_bytes();
  std::vector<PartitionRequest::Piece> pieces;
  for (PartitionRequest::Piece rest{share.positions, share.sums}; !rest.targets.empty();) {
    size_t ids = 0;
    size_t bags = 0;
    do {
      const uint32_t bag = sums.BagAt(rest.positions[ids]);
      while (ids < rest.positions.size() && sums.BagAt(rest.positions[ids]) == bag) ++ids;
    } while (++bags < std::min(most_bags, rest.targets.size()) && ids < most_ids);
    pieces.push_back({rest.positions.first(ids), rest.targets.first(bags)});
    rest = {rest.positions.subspan(ids), rest.targets.subspan(bags)};
  }
  return pieces;
}

}  // namespace

std::vector<PartitionRequest::Piece> PartitionRequest::Cut(size_t chunk_bytes) {
  if (operation->sums != nullptr) return CutPooled(*this, chunk_bytes);
  const size_t id_and_row_bytes = sizeof(int64_t) + operation->table->row_bytes();
  const std::vector<size_t> ends =
      operation->writes() ? CutWrite(*this, std::max<size_t>(1, chunk_bytes / id_and_row_bytes))
                          : CutRead(*this, chunk_bytes);
  std::vector<Piece> pieces;
  size_t begin = 0;
  for (const size_t end : ends) {
    const std::span<const Position> some = std::span(positions).subspan(begin, end - begin);
    pieces.push_back({some, some});
    begin = end;
  }
  return pieces;
}

void PartitionRequest::CopyRepeats(const Piece& piece, size_t bytes) {
  if (copies.empty()) return;
  const size_t row_bytes = operation->fetched_row_bytes();
  const size_t arrived = piece.positions.data() - positions.data() + bytes / row_bytes;
  for (; copies_made < copies.size() && copies[copies_made].first < arrived; ++copies_made) {
    const auto [from, to] = copies[copies_made];
    std::memcpy(operation->out + to * row_bytes, operation->out + positions[from] * row_bytes,
                row_bytes);
  }
}

}  // namespace rowfleet
