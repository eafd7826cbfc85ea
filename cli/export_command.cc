#include <algorithm>
#include <numeric>

#include "base/ids.h"
#include "cli/observer.h"
#include "cli/progress_line.h"
#include "kernels/update_rule.h"
#include "server/checkpoint/table_reader.h"
#include "server/storage/row_store.h"
#include "tensor/files/npy.h"
#include "tensor/files/safetensors.h"

namespace rowfleet {
namespace {

using RowSource = std::function<absl::Status(Ids ids, const MutableTensorView& out)>;

absl::Status WriteAllRows(const StoredTensor& tensor, const RowSource& read, OutputFile& file) {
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
    block.resize(ids.size() * tensor.row_bytes());
    RF_RETURN_IF_ERROR(read(ids, {block.data(), tensor.dtype, shape}));
    return file.Append(block);
  };
  RF_RETURN_IF_ERROR(ForEachPiece(tensor.shape[0], std::max(tensor.row_bytes(), kMinRowBytes),
                                  kPieceBytes, write_piece));
  return file.Sync();
}

// Writes under a temporary name first, so that the file appears whole or not at all.
absl::Status WriteExport(const ExportFlags& flags, DType dtype, const Shape& shape,
                         const RowSource& read) {
  const bool is_npy = flags.out.ends_with(".npy");
  if (is_npy && dtype == DType::kBFloat16) {
    return InvalidArgument("a .npy file cannot hold bfloat16; write a .safetensors file");
  }
  const StoredTensor tensor{flags.state.empty() ? flags.table : Cat(flags.table, ".", flags.state),
                            dtype, shape};
  const std::string draft = Cat(flags.out, ".draft-", absl::Hex(RandomId()));
  RF_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(draft));
  absl::Status status =
      file.Append(is_npy ? NpyHeader(dtype, shape) : SafetensorsHeader({&tensor, 1}));
  if (status.ok()) status = WriteAllRows(tensor, read, file);
  if (status.ok() && rename(draft.c_str(), flags.out.c_str()) != 0) {
    status = ErrnoError("cannot write ", Quote(flags.out));
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

absl::Status ExportFromFleet(const ExportFlags& flags) {
  RF_ASSIGN_OR_RETURN(const Client client, ConnectObserver(flags.fleet));
  RF_ASSIGN_OR_RETURN(Table table, client.OpenTable(flags.table));
  if (!flags.state.empty()) {
    RF_ASSIGN_OR_RETURN(table, table.State(flags.state));
  }
  return WriteExport(flags, table.dtype(), table.shape(), std::bind_front(&Table::Read, table));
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
  const TableSpec& spec = table.spec();
  RF_ASSIGN_OR_RETURN(const UpdateRule rule, UpdateRule::From(spec.push_handler, spec.dtype));
  std::vector<StateSpec> arrays = rule.State(spec.dtype, spec.shape);
  arrays.push_back({"", spec.dtype, spec.shape});
  const auto array = std::ranges::find(arrays, flags.state, &StateSpec::name);
  if (array == arrays.end())
    return NotFound("its push handler keeps no state ", Quote(flags.state));
  return WriteExport(flags, array->dtype, array->shape,
                     std::bind_front(&TableReader::Read, &table, flags.state));
}

}  // namespace

absl::Status RunExport(const ExportFlags& flags) {
  if (!flags.out.ends_with(".npy") && !flags.out.ends_with(".safetensors")) {
    return InvalidArgument("--out ", Quote(flags.out), " must end in .npy or .safetensors");
  }
  return Annotate(flags.checkpoint.empty() ? ExportFromFleet(flags) : ExportFromCheckpoint(flags),
                  "export ", Quote(flags.table));
}

}  // namespace rowfleet
