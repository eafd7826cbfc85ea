#include "client/operation/partition_request.h"

#include <array>
#include <cstring>
#include <functional>

#include "base/status.h"
#include "client/operation/partial_sums.h"
#include "kernels/reduce.h"
#include "kernels/repeat_index.h"
#include "kernels/rows.h"
#include "net/wire/narrow_rows.h"

namespace rowfleet {
namespace {

using v1::RowsReply;
using v1::RowsRequest;

// The server may answer a read in several replies, so a read's chunk may ask for this many times
// `chunk_bytes`.
constexpr size_t kChunksPerRead = 2;

std::vector<size_t> EvenChunkEnds(size_t rows, size_t rows_per_chunk) {
  std::vector<size_t> ends;
  for (size_t end = rows_per_chunk; end < rows; end += rows_per_chunk) ends.push_back(end);
  ends.push_back(rows);
  return ends;
}

// Indexes the repeated ids among the request's first `count` positions. If the ids are strictly
// ascending there are no repeats, and the index is left empty.
RepeatIndex IndexRepeats(const PartitionRequest& request, size_t count) {
  RepeatIndex repeats;
  if (count < 2) return repeats;
  std::vector<int64_t> ids(count);
  for (size_t i = 0; i < count; ++i) ids[i] = request.operation->ids[request.positions[i]];
  if (std::ranges::adjacent_find(ids, std::greater_equal()) != ids.end()) {
    repeats.Build<int64_t>(ids);
  }
  return repeats;
}

// Deduplication delays sending, and indexing one id takes about as long as sending 32 bytes on a
// fast link. The fraction of repeats grows about linearly with the number of ids, so a sample is
// enough to estimate it.
bool WorthDeduplicating(const PartitionRequest& request, size_t row_bytes) {
  constexpr size_t kBytesPerLookup = 32;
  constexpr size_t kSample = 1024;
  const size_t ids = request.positions.size();
  if (row_bytes < 4 * kBytesPerLookup) return false;
  if (ids <= kSample) return true;
  const size_t sampled = IndexRepeats(request, kSample).repeats();
  return static_cast<double>(sampled * ids) / (kSample * kSample) *
             static_cast<double>(row_bytes) >=
         kBytesPerLookup;
}

std::vector<size_t> SplitWrite(PartitionRequest& request, size_t rows_per_chunk) {
  const size_t rows = request.positions.size();
  if (rows <= rows_per_chunk) return {rows};
  const RepeatIndex repeats = IndexRepeats(request, request.positions.size());
  if (repeats.repeats() == 0) return EvenChunkEnds(rows, rows_per_chunk);
  std::vector<Position> grouped;
  grouped.reserve(rows);
  std::vector<size_t> ends;
  for (Position first = 0; first < rows; ++first) {
    if (repeats.IsRepeat(first)) continue;
    if (grouped.size() >= (ends.empty() ? 0 : ends.back()) + rows_per_chunk) {
      ends.push_back(grouped.size());
    }
    for (Position at = first; at != RepeatIndex::kEnd; at = repeats.Next(at)) {
      grouped.push_back(request.positions[at]);
    }
  }
  ends.push_back(rows);
  request.positions = std::move(grouped);
  return ends;
}

void DropRepeats(PartitionRequest& request) {
  const RepeatIndex repeats = IndexRepeats(request, request.positions.size());
  if (repeats.repeats() == 0) return;
  request.copies.reserve(repeats.repeats());
  Position kept = 0;
  for (size_t at = 0; at < request.positions.size(); ++at) {
    if (repeats.IsRepeat(at)) continue;
    for (Position next = repeats.Next(at); next != RepeatIndex::kEnd; next = repeats.Next(next)) {
      request.copies.emplace_back(kept, request.positions[next]);
    }
    request.positions[kept++] = request.positions[at];
  }
  request.positions.resize(kept);
}

std::vector<size_t> SplitRead(PartitionRequest& request, size_t chunk_bytes) {
  const size_t row_bytes = request.operation->table->row_bytes();
  if (WorthDeduplicating(request, row_bytes)) DropRepeats(request);
  return EvenChunkEnds(request.positions.size(),
                       std::clamp<size_t>(kChunksPerRead * chunk_bytes / row_bytes, 1,
                                          chunk_bytes / sizeof(int64_t)));
}

std::vector<PartitionRequest::Chunk> SplitPooled(const PartitionRequest& request,
                                                 size_t chunk_bytes) {
  const PartialSums& sums = *request.operation->sums;
  const size_t most_ids = chunk_bytes / (sizeof(int64_t) + sizeof(BagTerm));
  const size_t most_bags = kChunksPerRead * chunk_bytes / request.operation->fetched_row_bytes();
  std::vector<PartitionRequest::Chunk> chunks;
  for (PartitionRequest::Chunk rest{request.positions, request.sums}; !rest.targets.empty();) {
    size_t ids = 0;
    size_t bags = 0;
    do {
      const uint32_t bag = sums.BagAt(rest.positions[ids]);
      while (ids < rest.positions.size() && sums.BagAt(rest.positions[ids]) == bag) ++ids;
    } while (++bags < std::min(most_bags, rest.targets.size()) && ids < most_ids);
    chunks.push_back({rest.positions.first(ids), rest.targets.first(bags)});
    rest = {rest.positions.subspan(ids), rest.targets.subspan(bags)};
  }
  return chunks;
}

// In the order of Operation::Kind.
constexpr std::array kWireOperations = {
    RowsRequest::OPERATION_PULL,          RowsRequest::OPERATION_READ,
    RowsRequest::OPERATION_PUSH,          RowsRequest::OPERATION_ASSIGN,
    RowsRequest::OPERATION_COUNT_NONZERO, RowsRequest::OPERATION_PULL_POOLED,
    RowsRequest::OPERATION_AWAIT_STEP,    RowsRequest::OPERATION_NEAREST,
    RowsRequest::OPERATION_GRAPH,         RowsRequest::OPERATION_CONTAINS,
    RowsRequest::OPERATION_ERASE,         RowsRequest::OPERATION_COUNT_KEYS,
    RowsRequest::OPERATION_SCAN};

void DescribeStep(const Operation& operation, const v1::SessionReply& session_info,
                  uint32_t chunk_count, RowsRequest::Step& step) {
  step.set_number(*operation.options.step);
  step.set_job_id(session_info.job_id());
  step.set_role(session_info.role());
  step.set_rank(session_info.rank());
  step.set_world_size(session_info.world_size());
  if (operation.writes()) return step.set_chunks(chunk_count);
  step.set_wait_ms(operation.step->wait.count());
  step.set_withdraw(operation.step->withdrawal);
  step.set_highest_used(operation.step->highest_used);
}

}  // namespace

std::vector<PartitionRequest::Chunk> PartitionRequest::SplitIntoChunks(size_t chunk_bytes) {
  if (operation->sums != nullptr) return SplitPooled(*this, chunk_bytes);
  const size_t id_and_row_bytes = sizeof(int64_t) + operation->table->row_bytes();
  const std::vector<size_t> ends =
      operation->writes() ? SplitWrite(*this, std::max<size_t>(1, chunk_bytes / id_and_row_bytes))
                          : SplitRead(*this, chunk_bytes);
  std::vector<Chunk> chunks;
  size_t begin = 0;
  for (const size_t end : ends) {
    const std::span<const Position> some = std::span(positions).subspan(begin, end - begin);
    chunks.push_back({some, some});
    begin = end;
  }
  return chunks;
}

void PartitionRequest::CopyRepeats(const Chunk& chunk, size_t bytes) {
  if (copies.empty()) return;
  const size_t row_bytes = operation->fetched_row_bytes();
  const size_t arrived = chunk.positions.data() - positions.data() + bytes / row_bytes;
  for (; copies_made < copies.size() && copies[copies_made].first < arrived; ++copies_made) {
    const auto [from, to] = copies[copies_made];
    std::memcpy(operation->out + to * row_bytes, operation->out + positions[from] * row_bytes,
                row_bytes);
  }
}

RowsRequest::Header RequestHeader(const Operation& operation, const v1::SessionReply& session_info,
                                  uint32_t chunk_index, uint32_t chunk_count, size_t chunk_bytes) {
  RowsRequest::Header header;
  if (operation.inquiry != nullptr) header = operation.inquiry->header;
  header.set_operation(kWireOperations[static_cast<size_t>(operation.kind)]);
  header.set_generation(session_info.generation());
  header.set_table_id(Raw(operation.table->id));
  header.set_row_bytes(operation.table->row_bytes());
  if (!operation.table->state.empty()) header.set_state(operation.table->state);
  if (operation.sequence == 0) {
    header.set_reply_bytes(chunk_bytes);
    header.set_missing_as_zeros(operation.table->missing == Missing::kZeros);
    return header;
  }
  header.set_client_id(session_info.client_id());
  header.set_sequence(operation.sequence);
  header.set_chunk(chunk_index);
  for (const TableId other : operation.other_tables) header.add_batch_table_ids(Raw(other));
  if (operation.options.learning_rate) header.set_learning_rate(*operation.options.learning_rate);
  if (operation.writes() && operation.options.wire_dtype)
    header.set_rows_dtype(static_cast<v1::DType>(*operation.options.wire_dtype));
  if (operation.step != nullptr)
    DescribeStep(operation, session_info, chunk_count, *header.mutable_step());
  return header;
}

absl::Status CopyReplyRows(const ReplyView& reply, const Operation& operation,
                           std::span<const Position> targets, size_t& received) {
  const DType wanted = operation.fetched_dtype();
  const DType dtype = reply.header.dtype() == 0 ? wanted : static_cast<DType>(reply.header.dtype());
  const bool cast =
      wanted == DType::kFloat32 && (dtype == DType::kFloat16 || dtype == DType::kBFloat16);
  if (dtype != wanted && !cast) return Internal("a reply has rows of dtype number ", dtype);
  PieceReader rows(reply.rows);
  const size_t bytes = rows.remaining() * (cast ? 2 : 1);
  const size_t due = targets.size() * operation.fetched_row_bytes() - received;
  const bool ends = reply.header.code() == 0 && !reply.header.more();
  if (bytes > due || (ends && bytes < due) || (cast && (bytes | received) % sizeof(float) != 0)) {
    return Internal("a reply has ", bytes, " bytes of rows where ", due, " are due");
  }
  const size_t row_bytes = operation.fetched_row_bytes();
  const bool scatters = operation.ids.size() * row_bytes >= kUncachedOutputBytes;
  size_t done = received;
  size_t prefetched = scatters ? received / row_bytes : targets.size();
  ForEachExtent(targets, row_bytes, received, bytes, [&](size_t offset, size_t length) {
    // A long extent is one that the hardware follows by itself.
    done += length;
    if (scatters && length > kPrefetchDistance * row_bytes) prefetched = done / row_bytes;
    for (; prefetched < targets.size() &&
           prefetched * row_bytes < done + kPrefetchDistance * row_bytes;
         ++prefetched)
      PrefetchRow(operation.out + targets[prefetched] * row_bytes, row_bytes);
    if (cast) return Widen(rows, dtype, length / sizeof(float), operation.out + offset);
    rows.CopyTo(operation.out + offset, length);
  });
  received += bytes;
  return absl::OkStatus();
}

void AppendToInquiry(const ReplyView& reply, Inquiry::Reply& whole, size_t& received) {
  PieceReader rows(reply.rows);
  const size_t bytes = rows.remaining();
  whole.header = reply.header;
  whole.rows.resize(received + bytes);
  rows.CopyTo(whole.rows.data() + received, bytes);
  received += bytes;
}

void RecordFinalReply(const RowsReply::Header& header, int partition, Operation& operation) {
  operation.status.Update(StatusOf(header));
  operation.count += header.count();
  if (operation.step == nullptr) return;
  StepProgress::State& state = operation.step->partitions[partition];
  if (header.step_state() == RowsReply::STEP_STATE_WAITING) {
    state = StepProgress::State::kWaiting;
    operation.step->missing_ranks.assign(header.missing_ranks().begin(),
                                         header.missing_ranks().end());
  } else if (header.step_state() == RowsReply::STEP_STATE_APPLIED) {
    state = StepProgress::State::kApplied;
  } else if (header.step_state() == RowsReply::STEP_STATE_FAILED) {
    state = StepProgress::State::kFailed;
    operation.step->highest_used = std::max(operation.step->highest_used, header.highest_used());
  }
}

}  // namespace rowfleet
