#include "server/checkpoints/shard_save.h"

#include <deque>

#include "server/checkpoints/saved_table.h"
#include "server/checkpoints/shelf.h"
#include "tensor/files/safetensors.h"

namespace rowfleet {
namespace {

absl::Status WritePart(const ShardTable& table, SummedFile& file, const Watch& watch) {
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

absl::StatusOr<v1::SavedShard> SaveShard(const Tenure& tenure, int partition,
                                         const std::string& folder, const WaitLimit& limit) {
  std::deque<SummedFile> files;
  const auto write = [&](const Watch& watch) {
    for (const Shard::TablePtr& table : tenure.shard().Tables()) {
      const std::string name = Cat("table-", files.size(), ".part-", partition, ".safetensors");
      absl::StatusOr<OutputFile> file = OutputFile::Create(Cat(folder, "/", name));
      RF_RETURN_IF_ERROR(DiskFault(file.status()));
      RF_RETURN_IF_ERROR(WritePart(*table, files.emplace_back(*std::move(file), name), watch));
    }
    return absl::OkStatus();
  };
  RF_RETURN_IF_ERROR(tenure.copy->WhileStill(tenure.term, limit, write));
  // The pushes need not wait for the disk.
  v1::SavedShard saved;
  for (SummedFile& file : files) {
    RF_ASSIGN_OR_RETURN(*saved.add_files(), file.Finish());
  }
  RF_RETURN_IF_ERROR(DiskFault(SyncFolder(folder)));
  return saved;
}

absl::StatusOr<v1::SavedShard> ServeSaveShard(Node& node, const v1::SaveShardRequest& request,
                                              const WaitLimit& limit) {
  const Seal seal = node.place().seal;
  if (seal.key == 0) return Unavailable("it has restarted");
  if (Generation{request.generation()} != seal.generation || request.key() != seal.key) {
    return FailedPrecondition("only its own fleet's leader saves shards");
  }
  const std::string& directory = node.server().options.checkpoint_dir;
  RF_ASSIGN_OR_RETURN(const Shelf shelf, Shelf::At(directory));
  const std::string folder = shelf.DraftFolder(request.draft());
  if (access(folder.c_str(), W_OK) != 0) {
    return DiskFault(
        ErrnoError("its --checkpoint-dir must be storage that all servers share, and it cannot "
                   "write to the leader's ",
                   Quote(folder)));
  }
  if (request.only_check()) return v1::SavedShard();
  RF_ASSIGN_OR_RETURN(const Tenure tenure, node.AwaitTenure(limit));
  return SaveShard(tenure, node.server().partition(), folder, limit);
}

}  // namespace

void AddSaveShardRoute(Routes& routes, Node& node) {
  routes[methods::kSaveShard.path] = [&node](ServerStream& stream) {
    v1::SaveShardRequest request;
    RF_RETURN_IF_ERROR(ReadWhole(stream, request));
    WaitLimit limit = node.Limit(kLongestChange);
    limit.watch = [&] {
      return stream.cancelled() ? Unavailable("the leader is gone") : absl::OkStatus();
    };
    RF_ASSIGN_OR_RETURN(const v1::SavedShard saved, ServeSaveShard(node, request, limit));
    WriteParts(stream, saved);
    return absl::OkStatus();
  };
}

}  // namespace rowfleet
