#include "server/checkpoint/keyed_table_reader.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "server/storage/keyed_row_store.h"

namespace rowfleet {

static_assert(sizeof(KeyRecord) == 2 * sizeof(int64_t), "a record is saved as two int64");

std::vector<int64_t> KeyedTableReader::Piece::Keys() const {
  std::vector<int64_t> keys(records.size());
  std::ranges::transform(records, keys.begin(), &KeyRecord::key);
  return keys;
}

absl::StatusOr<KeyedTableReader> KeyedTableReader::Open(TableReader& table, int partition,
                                                        std::span<const ArraySpec> arrays) {
  RF_ASSIGN_OR_RETURN(LayeredTensor records,
                      table.OpenTensor(partition, kKeysTensor, DType::kInt64, {2}, std::nullopt));
  KeyedTableReader reader(table, partition, std::move(records));
  for (const ArraySpec& array : arrays) {
    RF_ASSIGN_OR_RETURN(LayeredTensor tensor,
                        table.OpenTensor(partition, SavedTensorName(array.name), array.dtype,
                                         array.row_shape, reader.records_.rows()));
    reader.arrays_.push_back(std::move(tensor));
  }
  return reader;
}

absl::StatusOr<KeyedTableReader::Piece> KeyedTableReader::ReadPiece(
    const std::function<bool(int64_t key)>& wanted) {
  constexpr size_t kPieceBytes = 16 << 20;
  size_t slot_bytes = 64;  // For the lists of slots, records and keys.
  for (const LayeredTensor& array : arrays_) slot_bytes += array.row_bytes();
  const RowRange range = RowRange::Piece(next_slot_, records_.rows(), slot_bytes, kPieceBytes);
  std::vector<int64_t> slots(range.count);
  std::iota(slots.begin(), slots.end(), range.first);
  std::vector<KeyRecord> records(slots.size());
  RF_RETURN_IF_ERROR(
      records_.Read(slots, reinterpret_cast<std::byte*>(records.data()), table_->watch()));
  Piece piece;
  slots.clear();
  for (int64_t i = 0; i < range.count; ++i) {
    const KeyRecord& record = records[i];
    if (record.is_free()) continue;
    if (const int owner = table_->policy().Locate(record.key).partition; owner != partition_) {
      return FailedPrecondition("the checkpoint has the key ", record.key, " in partition ",
                                partition_, ", and it belongs in partition ", owner);
    }
    if (!wanted(record.key)) continue;
    piece.records.push_back(record);
    slots.push_back(range.first + i);
  }
  for (const LayeredTensor& array : arrays_) {
    std::vector<std::byte>& rows = piece.rows.emplace_back(slots.size() * array.row_bytes());
    RF_RETURN_IF_ERROR(array.Read(slots, rows.data(), table_->watch()));
  }
  next_slot_ = range.end();
  return piece;
}

absl::StatusOr<std::vector<std::byte>> KeyedTableReader::ReadAdmissionFilter(size_t bytes) {
  constexpr int64_t kCountsInBucket = 16;
  std::vector<int64_t> buckets(bytes / (kCountsInBucket * sizeof(int32_t)));
  std::iota(buckets.begin(), buckets.end(), 0);
  RF_ASSIGN_OR_RETURN(const LayeredTensor saved,
                      table_->OpenTensor(partition_, kAdmissionTensor, DType::kInt32,
                                         {kCountsInBucket}, std::ssize(buckets)));
  std::vector<std::byte> filter(bytes);
  RF_RETURN_IF_ERROR(saved.Read(buckets, filter.data(), table_->watch()));
  return filter;
}

}  // namespace rowfleet
