#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_set.h"
#include "base/ids.h"
#include "cli/observer.h"
#include "cli/original_order.h"
#include "cli/progress_line.h"
#include "kernels/update_rule.h"
#include "server/checkpoint/keyed_table_reader.h"
#include "server/storage/row_store.h"
#include "tensor/files/keyed_tensors.h"
#include "tensor/files/npy.h"
#include "tensor/files/safetensors.h"

namespace rowfleet {
namespace {

using RowSource = std::function<absl::Status(Ids ids, const MutableTensorView& out)>;

absl::Status WriteAllRows(const StoredTensor& tensor, const RowSource& read, const IdMap* order,
                          bool as_csv, OutputFile& file) {
  constexpr size_t kPieceBytes = 16 << 20;
  constexpr size_t kMinRowBytes = 64;  // Narrow rows count as this, which bounds a piece's ids.
  ProgressLine progress;
  std::vector<int64_t> ids;
  std::vector<std::byte> block;
  Shape shape = tensor.shape;
  const auto write_piece = [&](RowRange piece) {
    progress.Set("exporting",
                 static_cast<double>(piece.first) / static_cast<double>(tensor.shape[0]));
    shape[0] = piece.count;
    ids.resize(piece.count);
    std::iota(ids.begin(), ids.end(), piece.first);
    if (order != nullptr) std::copy_n(&order->new_ids[piece.first], piece.count, ids.begin());
    block.resize(ids.size() * tensor.row_bytes());
    RF_RETURN_IF_ERROR(read(ids, {block.data(), tensor.dtype, shape}));
    return as_csv ? AppendCsv(order, piece.first, {block.data(), tensor.dtype, shape}, file)
                  : file.Append(block);
  };
  RF_RETURN_IF_ERROR(ForEachPiece(tensor.shape[0], std::max(tensor.row_bytes(), kMinRowBytes),
                                  kPieceBytes, write_piece));
  return file.Sync();
}

// Has `write` make the file under a temporary name, so that it appears whole or not at all.
absl::Status WriteThroughDraft(const std::string& path,
                               const std::function<absl::Status(const std::string& draft)>& write) {
  const std::string draft = Cat(path, ".draft-", absl::Hex(RandomId()));
  absl::Status status = write(draft);
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0) {
    status = ErrnoError("cannot write ", Quote(path));
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

absl::Status WriteExport(const ExportFlags& flags, DType dtype, const Shape& shape,
                         const Policy& policy, const RowSource& read) {
  std::optional<IdMap> order;
  if (!flags.part_config.empty()) {
    RF_ASSIGN_OR_RETURN(order, LoadOriginalOrder(flags, policy));
  }
  const bool is_csv = flags.out.ends_with(".csv");
  const bool is_npy = flags.out.ends_with(".npy");
  if (is_npy && dtype == DType::kBFloat16) {
    return InvalidArgument("a .npy file cannot hold bfloat16; write a .safetensors file");
  }
  const StoredTensor tensor{flags.state.empty() ? flags.table : Cat(flags.table, ".", flags.state),
                            dtype, shape};
  return WriteThroughDraft(flags.out, [&](const std::string& draft) {
    RF_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(draft));
    if (!is_csv) {
      RF_RETURN_IF_ERROR(
          file.Append(is_npy ? NpyHeader(dtype, shape) : SafetensorsHeader({&tensor, 1})));
    }
    return WriteAllRows(tensor, read, order ? &*order : nullptr, is_csv, file);
  });
}

using KeySource = std::function<absl::Status(KeyedTensorsWriter& out, ProgressLine& progress)>;

absl::Status WriteKeyedExport(const ExportFlags& flags, DType dtype, const Shape& shape,
                              const KeySource& copy) {
  if (!flags.part_config.empty() || flags.out.ends_with(".csv"))
    return InvalidArgument("the table is keyed; write a .safetensors file, with no --part-config");
  if (flags.out.ends_with(".npy")) {
    return InvalidArgument("the table is keyed, and a .npy file cannot hold both its keys and its ",
                           "rows; write a .safetensors file");
  }
  return WriteThroughDraft(flags.out, [&](const std::string& draft) {
    RF_ASSIGN_OR_RETURN(
        KeyedTensorsWriter writer,
        KeyedTensorsWriter::Create(draft, {SavedTensorName(flags.state), dtype, shape}));
    ProgressLine progress;
    RF_RETURN_IF_ERROR(copy(writer, progress));
    return writer.Finish();
  });
}

absl::Status CopyLiveKeys(const Table& table, KeyedTensorsWriter& out, ProgressLine& progress) {
  constexpr size_t kPieceBytes = 16 << 20;
  const size_t row_bytes = table.row_elements() * SizeOf(table.dtype());
  const ScanOptions options{
      .piece_keys = std::clamp<int64_t>(kPieceBytes / row_bytes, 1, ScanOptions().piece_keys),
      .with_rows = true};
  RF_ASSIGN_OR_RETURN(const int64_t expected, table.Size());
  // A key that is removed and comes back during the scan may be visited again, in its partition.
  absl::flat_hash_set<int64_t> seen;
  int partition = 0;
  const auto write_new_keys = [&](Ids keys, const TensorView& rows) {
    const int now = table.policy().Locate(keys.front()).partition;
    if (std::exchange(partition, now) != now) seen.clear();
    size_t first = 0;
    for (size_t end = 0; end <= keys.size(); ++end) {
      if (end < keys.size() && seen.insert(keys[end]).second) continue;
      RF_RETURN_IF_ERROR(
          out.Append(keys.subspan(first, end - first), rows.data() + first * row_bytes));
      first = end + 1;
    }
    progress.Set("exporting", static_cast<double>(out.count()) /
                                  static_cast<double>(std::max(expected, out.count())));
    return absl::OkStatus();
  };
  return table.Scan(write_new_keys, options);
}

absl::Status CopySavedKeys(TableReader& table, const StateSpec& state, KeyedTensorsWriter& out,
                           ProgressLine& progress) {
  const ArraySpec array{state.name, state.dtype, Shape(state.shape.begin() + 1, state.shape.end()),
                        RowElements(state.shape)};
  const int partitions = table.policy().partitions();
  for (int partition = 0; partition < partitions; ++partition) {
    progress.Set("exporting", static_cast<double>(partition) / partitions);
    RF_ASSIGN_OR_RETURN(KeyedTableReader reader,
                        KeyedTableReader::Open(table, partition, {&array, 1}));
    while (!reader.at_end()) {
      RF_ASSIGN_OR_RETURN(const KeyedTableReader::Piece piece,
                          reader.ReadPiece([](int64_t /*key*/) { return true; }));
      RF_RETURN_IF_ERROR(out.Append(piece.Keys(), piece.rows[0].data()));
    }
  }
  return absl::OkStatus();
}

absl::Status ExportFromFleet(const ExportFlags& flags) {
  RF_ASSIGN_OR_RETURN(const Client client, ConnectObserver(flags.fleet));
  RF_ASSIGN_OR_RETURN(Table table, client.OpenTable(flags.table));
  if (!flags.state.empty()) {
    RF_ASSIGN_OR_RETURN(table, table.State(flags.state));
  }
  if (table.keyed()) {
    return WriteKeyedExport(flags, table.dtype(), table.shape(),
                            std::bind_front(CopyLiveKeys, table));
  }
  return WriteExport(flags, table.dtype(), table.shape(), table.policy(),
                     std::bind_front(&Table::Read, table));
}

absl::Status ExportFromCheckpoint(const ExportFlags& flags) {
  const Watch never = [] { return absl::OkStatus(); };
  RF_ASSIGN_OR_RETURN(const SavedCheckpoint saved, SavedCheckpoint::Load(flags.checkpoint));
  const v1::CheckpointInfo info = saved.Info();
  const auto found = std::find(info.tables().begin(), info.tables().end(), flags.table);
  if (found == info.tables().end())
    return NotFound(Quote(flags.checkpoint), " has no table ", Quote(flags.table));
  RF_ASSIGN_OR_RETURN(const std::vector<Policy> policies, saved.ReadPolicies(never));
  RF_ASSIGN_OR_RETURN(
      TableReader table,
      TableReader::Open(saved, static_cast<int>(found - info.tables().begin()), policies, never));
  if (!flags.part_config.empty()) RF_RETURN_IF_ERROR(CheckSavedNumbering(flags, saved.folder));
  const TableSpec& spec = table.spec();
  RF_ASSIGN_OR_RETURN(const UpdateRule rule, UpdateRule::From(spec.push_handler, spec.dtype));
  std::vector<StateSpec> arrays = rule.State(spec.dtype, spec.shape);
  arrays.push_back({"", spec.dtype, spec.shape});
  const auto array = std::ranges::find(arrays, flags.state, &StateSpec::name);
  if (array == arrays.end())
    return NotFound("its push handler keeps no state ", Quote(flags.state));
  if (spec.keyed) {
    return WriteKeyedExport(flags, array->dtype, array->shape,
                            std::bind_front(CopySavedKeys, std::ref(table), *array));
  }
  return WriteExport(flags, array->dtype, array->shape, table.policy(),
                     std::bind_front(&TableReader::Read, &table, flags.state));
}

}  // namespace

absl::Status RunExport(const ExportFlags& flags) {
  if (!flags.out.ends_with(".npy") && !flags.out.ends_with(".safetensors") &&
      !flags.out.ends_with(".csv")) {
    return InvalidArgument("--out ", Quote(flags.out), " must end in .npy, .safetensors or .csv");
  }
  return Annotate(flags.checkpoint.empty() ? ExportFromFleet(flags) : ExportFromCheckpoint(flags),
                  "export ", Quote(flags.table));
}

}  // namespace rowfleet
