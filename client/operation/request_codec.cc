#include "client/operation/request_codec.h"

#include <array>

#include "base/status.h"
#include "client/operation/step_progress.h"
#include "kernels/reduce.h"

namespace rowfleet {
namespace {

using v1::RowsReply;
using v1::RowsRequest;

// In the order of Operation::Kind.
constexpr std::array kWireOperations = {
    RowsRequest::OPERATION_PULL,          RowsRequest::OPERATION_READ,
    RowsRequest::OPERATION_PUSH,          RowsRequest::OPERATION_ASSIGN,
    RowsRequest::OPERATION_COUNT_NONZERO, RowsRequest::OPERATION_PULL_POOLED,
    RowsRequest::OPERATION_AWAIT_STEP};

void DescribeStep(const Operation& operation, const v1::SessionReply& welcome, uint32_t chunks,
                  RowsRequest::Step& step) {
  step.set_number(*operation.options.step);
  step.set_job_id(welcome.job_id());
  step.set_role(welcome.role());
  step.set_rank(welcome.rank());
  step.set_world_size(welcome.world_size());
  if (operation.writes()) return step.set_chunks(chunks);
  step.set_wait_ms(operation.step->wait.count());
  step.set_withdraw(operation.step->withdrawal);
  step.set_highest_used(operation.step->highest_used);
}

void Widen(PieceReader& halves, DType dtype, size_t elements, std::byte* out) {
  std::array<std::byte, 4096> joined;
  while (elements > 0) {
    const size_t count = std::min(elements, joined.size() / 2);
    const std::byte* from = halves.TakeContiguous(2 * count);
    if (from == nullptr) halves.CopyTo(joined.data(), 2 * count);
    Convert(from == nullptr ? joined.data() : from, dtype, count, out, DType::kFloat32);
    out += count * sizeof(float);
    elements -= count;
  }
}

}  // namespace

RowsRequest::Header RequestHeader(const Operation& operation, const v1::SessionReply& welcome,
                                  uint32_t chunk, uint32_t chunks, size_t chunk_bytes) {
  RowsRequest::Header header;
  header.set_operation(kWireOperations[static_cast<size_t>(operation.kind)]);
  header.set_generation(welcome.generation());
  header.set_table_id(Raw(operation.table->id));
  header.set_row_bytes(operation.table->row_bytes());
  if (!operation.table->state.empty()) header.set_state(operation.table->state);
  if (operation.sequence == 0) {
    header.set_reply_bytes(chunk_bytes);
    return header;
  }
  header.set_client_id(welcome.client_id());
  header.set_sequence(operation.sequence);
  header.set_chunk(chunk);
  for (const TableId other : operation.other_tables) header.add_batch_table_ids(Raw(other));
  if (operation.options.learning_rate) header.set_learning_rate(*operation.options.learning_rate);
  if (operation.step != nullptr) DescribeStep(operation, welcome, chunks, *header.mutable_step());
  return header;
}

absl::Status TakeRows(const ReplyView& reply, const Operation& operation,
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
  ForEachExtent(targets, operation.fetched_row_bytes(), received, bytes,
                [&](size_t offset, size_t length) {
                  if (cast)
                    return Widen(rows, dtype, length / sizeof(float), operation.out + offset);
                  rows.CopyTo(operation.out + offset, length);
                });
  received += bytes;
  return absl::OkStatus();
}

void TakeResult(const RowsReply::Header& header, int partition, Operation& operation) {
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
