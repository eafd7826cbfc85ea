#include "server/checkpoint/shard_writer.h"

#include <deque>

#include "server/checkpoint/checkpoint_store.h"
#include "server/checkpoint/table_reader.h"
#include "tensor/files/safetensors.h"

namespace rowfleet {
namespace {

absl::Status WritePart(const ShardTable& table, ChecksummedFile& file, const Watch& watch) {
  constexpr size_t kBlockBytes = 512 << 10;  // It is summed, and written while it is in the cache.
  // The widest first, so that each is aligned.
  std::vector<const Storage*> arrays = table.Arrays();
  std::stable_sort(arrays.begin(), arrays.end(), [](const Storage* a, const Storage* b) {
    return SizeOf(a->array.dtype) > SizeOf(b->array.dtype);
  });
  std::vector<StoredTensor> tensors;
  for (const Storage* storage : arrays) {
    Shape shape = storage->row_shape;
    shape.insert(shape.begin(), storage->array.rows);
    tensors.push_back({SavedTensorName(storage->name), storage->array.dtype, shape});
  }
  RF_RETURN_IF_ERROR(file.Append(SafetensorsHeader(tensors)));

  std::vector<std::byte> staged;
  for (const Storage* storage : arrays) {
    const RowArray& all = storage->array;
    const auto step = static_cast<int64_t>(std::max<size_t>(kBlockBytes / all.row_bytes(), 1));
    for (int64_t first = 0; first < all.rows; first += step) {
      RF_RETURN_IF_ERROR(watch());
      const RowArray rows = all.Slice(first, step);
      std::span<const std::byte> bytes(rows.data, rows.rows * rows.row_bytes());
      if (!table.device->is_host()) {
        staged.resize(bytes.size());
        RF_RETURN_IF_ERROR(table.CopyOut(rows, staged.data()));
        bytes = staged;
      }
      RF_RETURN_IF_ERROR(file.Append(bytes));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::SavedShard> SaveShard(const PrimaryLease& lease, int partition,
                                         const std::string& folder, const WaitLimit& limit) {
  std::deque<ChecksummedFile> files;
  const auto write = [&](const Watch& watch) {
    for (const Shard::TablePtr& table : lease.shard().Tables()) {
      const std::string name = Cat("table-", files.size(), ".part-", partition, ".safetensors");
      absl::StatusOr<OutputFile> file = OutputFile::Create(Cat(folder, "/", name));
      RF_RETURN_IF_ERROR(DiskFault(file.status()));
      RF_RETURN_IF_ERROR(WritePart(*table, files.emplace_back(*std::move(file), name), watch));
    }
    return absl::OkStatus();
  };
  RF_RETURN_IF_ERROR(lease.replica->WithWritesPaused(lease.id, limit, write));
  // The pushes need not wait for the disk.
  v1::SavedShard saved;
  for (ChecksummedFile& file : files) {
    RF_ASSIGN_OR_RETURN(*saved.add_files(), file.Finish());
  }
  RF_RETURN_IF_ERROR(DiskFault(SyncFolder(folder)));
  return saved;
}

absl::StatusOr<v1::SavedShard> ServeSaveShard(ReplicaManager& manager,
                                              const v1::SaveShardRequest& request,
                                              const WaitLimit& limit) {
  const GenerationKey generation_key = manager.assignment().generation_key;
  if (generation_key.key == 0) return Unavailable("it has restarted");
  if (Generation{request.generation()} != generation_key.generation ||
      request.key() != generation_key.key) {
    return FailedPrecondition("only its own fleet's leader saves shards");
  }
  const std::string& directory = manager.server().options.checkpoint_dir;
  RF_ASSIGN_OR_RETURN(const CheckpointStore store, CheckpointStore::At(directory));
  const std::string folder = store.DraftFolder(request.draft());
  if (access(folder.c_str(), W_OK) != 0) {
    return DiskFault(
        ErrnoError("its --checkpoint-dir must be storage that all servers share, and it cannot "
                   "write to the leader's ",
                   Quote(folder)));
  }
  if (request.only_check()) return v1::SavedShard();
  RF_ASSIGN_OR_RETURN(const PrimaryLease lease, manager.AwaitPrimaryLease(limit));
  return SaveShard(lease, manager.server().partition(), folder, limit);
}

}  // namespace

void AddSaveShardRoute(Routes& routes, ReplicaManager& manager) {
  routes[methods::kSaveShard.path] = [&manager](ServerStream& stream) {
    v1::SaveShardRequest request;
    RF_RETURN_IF_ERROR(ReadWhole(stream, request));
    WaitLimit limit = manager.Limit(kLongestChange);
    limit.watch = [&] {
      return stream.cancelled() ? Unavailable("the leader is gone") : absl::OkStatus();
    };
    RF_ASSIGN_OR_RETURN(const v1::SavedShard saved, ServeSaveShard(manager, request, limit));
    WriteParts(stream, saved);
    return absl::OkStatus();
  };
}

}  // namespace rowfleet
