#include "client/execution/mapped_read.h"

#include "kernels/gather.h"
#include "kernels/initialize.h"
#include "kernels/key_index.h"
#include "partition/router.h"

namespace rowfleet {
namespace {

bool ReadMappedRows(const Segment& segment, const PartitionRequest& request, int partition) {
  const Operation& operation = *request.operation;
  const TableHandle& table = *operation.table;
  const RowArray source{segment.data(), table.dtype, table.policy.RowsIn(partition),
                        table.row_elements};
  return Gather(source, segment.versions(),
                Router(table.policy).LocalRowsAt(operation.ids, request.positions),
                request.positions, operation.out);
}

bool ReadMappedKeys(const Segment& segment, const PartitionRequest& request) {
  const Operation& operation = *request.operation;
  const TableHandle& table = *operation.table;
  const std::optional<KeyIndex> index =
      KeyIndex::Open({segment.data(), segment.bytes()}, table.row_bytes(), segment.versions());
  if (!index) return false;
  if (operation.kind == Operation::Kind::kContains)
    return index->Contains(operation.ids, request.positions, operation.out);
  std::vector<Position> missing;
  if (!index->Gather(index->rows(), table.row_bytes(), operation.ids, request.positions,
                     operation.out, missing)) {
    return false;
  }
  InitializeAt(table.missing == Missing::kZeros ? Initializer() : table.initializer, operation.ids,
               missing,
               {operation.out, table.dtype, std::ssize(operation.ids), table.row_elements});
  return true;
}

}  // namespace

bool IsMappable(const Operation& operation) {
  if (operation.inquiry != nullptr) return operation.inquiry->answer_from != nullptr;
  return operation.out != nullptr && operation.sums == nullptr && operation.table->state.empty();
}

std::optional<size_t> SegmentBytesOf(const Operation& operation, int partition) {
  if (operation.inquiry != nullptr) return operation.inquiry->segment_bytes;
  const TableHandle& table = *operation.table;
  if (table.keyed()) return std::nullopt;
  return table.policy.RowsIn(partition) * table.row_bytes();
}

bool CanServeFromSegment(const Segment& segment, const Operation& operation) {
  return operation.kind != Operation::Kind::kPull || !segment.HasPullHandler();
}

bool ReadMapped(const Segment& segment, const PartitionRequest& request, int partition) {
  if (const Inquiry* inquiry = request.operation->inquiry) return inquiry->answer_from(segment);
  const bool whole = request.operation->table->keyed()
                         ? ReadMappedKeys(segment, request)
                         : ReadMappedRows(segment, request, partition);
  return whole && segment.IsCurrent() && CanServeFromSegment(segment, *request.operation);
}

}  // namespace rowfleet
