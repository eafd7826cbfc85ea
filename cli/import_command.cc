#include <algorithm>
#include <iostream>
#include <numeric>

#include "absl/container/flat_hash_set.h"
#include "cli/observer.h"
#include "cli/progress_line.h"
#include "server/storage/row_store.h"
#include "tensor/files/keyed_tensors.h"

namespace rowfleet {
namespace {

absl::Status CheckFileFits(const StoredTensor& rows, const Table& table) {
  Shape shape = rows.shape;
  if (table.keyed()) shape[0] = 0;
  if (rows.dtype == table.dtype() && shape == table.shape()) return absl::OkStatus();
  return InvalidArgument(rows.Describe(), " is ", NameOf(rows.dtype), " ", FormatShape(rows.shape),
                         ", and the table is ", NameOf(table.dtype()), " ",
                         FormatShape(table.shape()));
}

// Fails if a partition's share of the capacity is less than its distinct keys in the file.
absl::Status CheckKeysFit(const KeyedTensors& file, const Policy& policy, int64_t capacity) {
  const int partitions = policy.partitions();
  std::vector<int64_t> counts(partitions);
  RF_RETURN_IF_ERROR(file.ReadKeys([&](Ids keys) {
    for (const int64_t key : keys) ++counts[policy.Locate(key).partition];
    return absl::OkStatus();
  }));
  for (int partition = 0; partition < partitions; ++partition) {
    const int64_t share = KeyedOptions{capacity}.CapacityOf(partition, partitions).value_or(0);
    if (counts[partition] <= share) continue;
    absl::flat_hash_set<int64_t> distinct;
    RF_RETURN_IF_ERROR(file.ReadKeys([&](Ids keys) {
      for (const int64_t key : keys) {
        if (policy.Locate(key).partition == partition) distinct.insert(key);
      }
      if (std::ssize(distinct) <= share) return absl::OkStatus();
      return FailedPrecondition("the file has ", counts[partition], " rows for partition ",
                                partition, ", whose share of the capacity of ", capacity, " is ",
                                share, "; nothing was imported, so make a larger table");
    }));
  }
  return absl::OkStatus();
}

// Keys that the table had before may outrank those of the file.
absl::Status CheckKeysStayed(const KeyedTensors& file, const Table& table) {
  int64_t gone = 0;
  const auto count_gone = [&](Ids keys) {
    std::vector<std::byte> found(keys.size());
    RF_RETURN_IF_ERROR(table.Contains(keys, {found.data(), DType::kBool, {std::ssize(keys)}}));
    gone += std::ranges::count(found, std::byte{0});
    return absl::OkStatus();
  };
  RF_RETURN_IF_ERROR(file.ReadKeys(count_gone));
  if (gone == 0) return absl::OkStatus();
  return FailedPrecondition("all rows were assigned, but ", gone, " of them have been evicted or ",
                            "removed since; import into an empty table, or a larger one");
}

// Both give the number of rows in the file.

absl::StatusOr<int64_t> ImportKeyed(const ImportFlags& flags, const Table& table,
                                    const Table& array) {
  RF_ASSIGN_OR_RETURN(
      const KeyedTensors file,
      KeyedTensors::Find(flags.in,
                         flags.tensor.empty() ? SavedTensorName(flags.state) : flags.tensor));
  RF_RETURN_IF_ERROR(CheckFileFits(file.rows, array));
  RF_ASSIGN_OR_RETURN(const TableInfo info, table.Describe());
  const std::optional<int64_t> capacity = info.spec.keyed.value_or(KeyedOptions()).capacity;
  if (capacity) RF_RETURN_IF_ERROR(CheckKeysFit(file, table.policy(), *capacity));
  ProgressLine progress;
  double done = 0;
  const auto assign = [&](Ids keys, const TensorView& rows) {
    progress.Set("importing", done / static_cast<double>(file.keys.shape[0]));
    done += static_cast<double>(keys.size());
    return array.Assign(keys, rows);
  };
  RF_RETURN_IF_ERROR(file.ReadRows([](int64_t /*key*/) { return true; }, assign));
  if (capacity) RF_RETURN_IF_ERROR(CheckKeysStayed(file, table));
  return file.keys.shape[0];
}

absl::StatusOr<int64_t> ImportDense(const ImportFlags& flags, const Table& array) {
  constexpr size_t kPieceBytes = 16 << 20;
  constexpr size_t kMinRowBytes = 64;  // Narrow rows count as this, which bounds a piece's ids.
  const std::string exported =
      flags.state.empty() ? flags.table : Cat(flags.table, ".", flags.state);
  RF_ASSIGN_OR_RETURN(const StoredTensor file, FindDenseRows(flags.in, flags.tensor, exported));
  RF_RETURN_IF_ERROR(CheckFileFits(file, array));
  ProgressLine progress;
  std::vector<int64_t> ids;
  std::vector<std::byte> block;
  Shape shape = file.shape;
  const auto assign = [&](RowRange piece) {
    progress.Set("importing", static_cast<double>(piece.first) / static_cast<double>(array.rows()));
    shape[0] = piece.count;
    ids.resize(piece.count);
    std::iota(ids.begin(), ids.end(), piece.first);
    block.resize(ids.size() * file.row_bytes());
    RF_RETURN_IF_ERROR(file.ReadRows(ids, block.data()));
    return array.Assign(ids, {block.data(), file.dtype, shape});
  };
  RF_RETURN_IF_ERROR(
      ForEachPiece(array.rows(), std::max(file.row_bytes(), kMinRowBytes), kPieceBytes, assign));
  return array.rows();
}

absl::Status ImportIntoFleet(const ImportFlags& flags) {
  RF_ASSIGN_OR_RETURN(const Client client, ConnectObserver(flags.fleet));
  RF_ASSIGN_OR_RETURN(const Table table, client.OpenTable(flags.table));
  RF_ASSIGN_OR_RETURN(const Table array, flags.state.empty() ? table : table.State(flags.state));
  RF_ASSIGN_OR_RETURN(const int64_t rows,
                      table.keyed() ? ImportKeyed(flags, table, array) : ImportDense(flags, array));
  std::cout << "imported " << rows << " rows\n";
  return absl::OkStatus();
}

}  // namespace

absl::Status RunImport(const ImportFlags& flags) {
  return Annotate(ImportIntoFleet(flags), "import into ", Quote(flags.table));
}

}  // namespace rowfleet
