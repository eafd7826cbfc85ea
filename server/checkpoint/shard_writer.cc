#include "server/checkpoint/shard_writer.h"

#include <numeric>

#include "server/checkpoint/table_reader.h"
#include "tensor/files/safetensors.h"

namespace rowfleet {
namespace {

absl::Status WriteStore(const RowStore& store, ChecksummedFile& file, const Watch& watch) {
  // A piece is still in the cache from its checksum when it is written.
  constexpr size_t kPieceBytes = 512 << 10;
  // The widest dtype goes first, so that every array is aligned in the file.
  const std::vector<ArraySpec>& arrays = store.arrays();
  std::vector<ArrayIndex> order(arrays.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](ArrayIndex a, ArrayIndex b) {
    return SizeOf(arrays[a].dtype) > SizeOf(arrays[b].dtype);
  });
  std::vector<StoredTensor> tensors;
  for (const ArrayIndex index : order) {
    const ArraySpec& array = arrays[index];
    tensors.push_back({SavedTensorName(array.name), array.dtype, array.ShapeFor(store.size())});
  }
  RF_RETURN_IF_ERROR(file.Append(SafetensorsHeader(tensors)));

  const auto append = [&](std::span<const std::byte> rows) { return file.Append(rows); };
  for (const ArrayIndex index : order) {
    const auto write_piece = [&](RowRange piece) {
      RF_RETURN_IF_ERROR(watch());
      return store.Scan(index, piece, append);
    };
    RF_RETURN_IF_ERROR(
        ForEachPiece(store.size(), arrays[index].row_bytes(), kPieceBytes, write_piece));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ShardWriter::Write(const Shard& shard, const Watch& watch) {
  for (const Shard::TablePtr& table : shard.Tables()) {
    const std::string name = Cat("table-", files_.size(), ".part-", partition_, ".safetensors");
    absl::StatusOr<OutputFile> file = OutputFile::Create(Cat(folder_, "/", name));
    RF_RETURN_IF_ERROR(DiskFault(file.status()));
    RF_RETURN_IF_ERROR(
        WriteStore(*table->store, files_.emplace_back(*std::move(file), name), watch));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::SavedShard> ShardWriter::Finish() {
  v1::SavedShard saved;
  for (ChecksummedFile& file : files_) {
    RF_ASSIGN_OR_RETURN(*saved.add_files(), file.Finish());
  }
  RF_RETURN_IF_ERROR(DiskFault(SyncFolder(folder_)));
  return saved;
}

}  // namespace rowfleet
