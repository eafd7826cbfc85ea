#include "server/checkpoint/shard_writer.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "server/checkpoint/spill_file.h"
#include "server/checkpoint/table_reader.h"
#include "tensor/files/safetensors.h"

namespace rowfleet {
namespace {

// A piece is still in the cache from its checksum when it is written.
constexpr size_t kWrittenPieceBytes = 1 << 20;

uint64_t BufferLimitFor(const Shard& shard, const ServerOptions& options) {
  constexpr uint64_t kLeast = 256 << 20;
  if (options.checkpoint_buffer > 0) return options.checkpoint_buffer;
  uint64_t bytes = 0;
  for (const Shard::TablePtr& table : shard.Tables()) bytes += table->store->bytes();
  return std::max(bytes / 2, kLeast);
}

DType IndexDTypeFor(const ArraySnapshot& snapshot) {
  return snapshot.array_rows() <= std::numeric_limits<int32_t>::max() ? DType::kInt32
                                                                      : DType::kInt64;
}

size_t RowsInPiece(size_t row_bytes) {
  return std::max<size_t>(kWrittenPieceBytes / std::max(row_bytes, sizeof(LocalRow)), 1);
}

}  // namespace

bool IsUnchangedSince(const Shard& shard, SnapshotId snapshot) {
  for (const Shard::TablePtr& table : shard.Tables()) {
    for (const SavedArray& array : table->store->SavedArrays()) {
      if (!array.tracker->IsUnchangedSince(snapshot)) return false;
    }
  }
  return true;
}

struct ShardWriter::Piece {
  std::vector<LocalRow> rows;
  std::vector<std::byte> bytes;
};

// Only jobs use this.
struct ShardWriter::Files {
  Files(const std::string& draft, int partition)
      : folder(draft), spill(Cat(draft, "/spill-", partition)) {}

  absl::Status Begin(const std::string& name, const Watch& progress) {
    // Files are synced late, so that the snapshots end early, but each holds a descriptor.
    constexpr size_t kMostOpen = 16;
    if (open.size() == kMostOpen) RF_RETURN_IF_ERROR(FinishOpen(progress));
    RF_ASSIGN_OR_RETURN(ChecksummedFile file, ChecksummedFile::Create(folder, name));
    open.push_back(std::move(file));
    return absl::OkStatus();
  }

  absl::Status FinishOpen(const Watch& progress) {
    for (; !open.empty(); open.pop_front()) {
      RF_ASSIGN_OR_RETURN(*saved.add_files(), open.front().Finish(progress));
    }
    return absl::OkStatus();
  }

  const std::string folder;
  SpillFile spill;
  std::deque<ChecksummedFile> open;
  v1::SavedShard saved;
};

void ShardWriter::Array::TakeKept(size_t most_bytes) {
  const size_t row_bytes = snapshot.spec().row_bytes();
  for (KeptRows& more : snapshot.TakeKept(most_bytes)) {
    for (size_t i = 0; i < more.rows.size(); ++i) {
      heap.push_back({more.rows[i], more.values + i * row_bytes});
      std::push_heap(heap.begin(), heap.end());
    }
    kept.push_back(std::move(more));
  }
}

ShardWriter::ShardWriter(Shard& shard, const SnapshotRequest& request, ServerContext& server,
                         Watch watch)
    : partition_(server.partition()),
      buffer_(BufferLimitFor(shard, server.options), server.budget),
      disk_(server.options.checkpoint_dir, server.options.checkpoint_timeout,
            [this, watch = std::move(watch)] {
              RF_RETURN_IF_ERROR(watch());
              return buffer_.status();
            }) {
  shard.BetweenMutations([&] {
    for (const Shard::TablePtr& table : shard.Tables()) {
      std::vector<SavedArray> saved = table->store->SavedArrays();
      table_arrays_.push_back(saved.size());
      for (SavedArray& array : saved)
        arrays_.emplace_back(*table, std::move(array), request, buffer_);
    }
  });
}

absl::StatusOr<v1::SavedShard> ShardWriter::Write(const std::string& folder) {
  files_ = disk_.Make<Files>(folder, partition_);
  filling_ = disk_.Make<Piece>();
  writing_ = disk_.Make<Piece>();
  std::vector<bool> incremental;
  auto first = arrays_.begin();
  for (const size_t count : table_arrays_) {
    const std::string name =
        Cat("table-", incremental.size(), ".part-", partition_, ".safetensors");
    RF_RETURN_IF_ERROR(WriteTable(name, first - arrays_.begin(), count));
    const auto end = first + static_cast<ptrdiff_t>(count);
    incremental.push_back(std::any_of(
        first, end, [](const Array& array) { return array.snapshot.is_incremental(); }));
    first = end;
  }
  arrays_.clear();  // This frees any table that has been deleted meanwhile.
  const auto finish = [files = files_](const Watch& progress) -> absl::StatusOr<v1::SavedShard> {
    files->spill.Close();
    RF_RETURN_IF_ERROR(files->FinishOpen(progress));
    RF_RETURN_IF_ERROR(DiskFault(SyncFolder(files->folder)));
    return files->saved;
  };
  RF_ASSIGN_OR_RETURN(v1::SavedShard saved, disk_.Run(finish));
  for (int table = 0; table < saved.files_size(); ++table)
    saved.mutable_files(table)->set_incremental(incremental[table]);
  return saved;
}

absl::Status ShardWriter::WriteTable(const std::string& name, size_t first_array, size_t arrays) {
  struct Section {
    StoredTensor tensor;
    size_t array;
    bool is_index;
  };
  std::vector<Section> sections;
  for (size_t array = first_array; array < first_array + arrays; ++array) {
    const ArraySnapshot& snapshot = arrays_[array].snapshot;
    const ArraySpec& spec = snapshot.spec();
    sections.push_back(
        {{snapshot.tensor(), spec.dtype, spec.ShapeFor(snapshot.size())}, array, false});
    if (!snapshot.is_incremental()) continue;
    sections.push_back(
        {{SavedIndexName(snapshot.tensor()), IndexDTypeFor(snapshot), {snapshot.size()}},
         array,
         true});
  }
  // The widest dtype goes first, so that every tensor is aligned in the file.
  std::stable_sort(sections.begin(), sections.end(), [](const Section& a, const Section& b) {
    return SizeOf(a.tensor.dtype) > SizeOf(b.tensor.dtype);
  });
  std::vector<StoredTensor> tensors;
  tensors.reserve(sections.size());
  for (const Section& section : sections) tensors.push_back(section.tensor);
  const auto begin = [files = files_, name,
                      header = SafetensorsHeader(tensors)](const Watch& progress) {
    RF_RETURN_IF_ERROR(files->Begin(name, progress));
    return files->open.back().Append(header);
  };
  RF_RETURN_IF_ERROR(disk_.Start(begin));
  for (const Section& section : sections) {
    RF_RETURN_IF_ERROR(section.is_index ? WriteIndex(arrays_[section.array].snapshot)
                                        : WriteValues(section.array));
  }
  return absl::OkStatus();
}

// Every piece is given to one job, and Start() has waited for the job before that one.
ShardWriter::Piece& ShardWriter::NextPiece() {
  std::swap(filling_, writing_);
  return *filling_;
}

absl::Status ShardWriter::WriteIndex(const ArraySnapshot& snapshot) {
  const size_t width = SizeOf(IndexDTypeFor(snapshot));
  for (int64_t next = 0;;) {
    const std::vector<LocalRow> rows = snapshot.RowsFrom(next, RowsInPiece(width));
    if (rows.empty()) return absl::OkStatus();
    next = Raw(rows.back()) + 1;
    RF_RETURN_IF_ERROR(SpillIfNeeded());
    Piece& piece = NextPiece();
    piece.bytes.resize(rows.size() * width);
    // The host is little-endian, so a narrower integer is the start of the wider one.
    for (size_t i = 0; i < rows.size(); ++i) std::memcpy(&piece.bytes[i * width], &rows[i], width);
    RF_RETURN_IF_ERROR(disk_.Start([files = files_, &piece](const Watch& /*progress*/) {
      return files->open.back().Append(piece.bytes);
    }));
  }
}

absl::Status ShardWriter::WriteValues(size_t array) {
  Array& source = arrays_[array];
  std::vector<OldValue>& heap = source.heap;
  const size_t row_bytes = source.snapshot.spec().row_bytes();
  for (int64_t next = 0;;) {
    std::vector<LocalRow> rows = source.snapshot.RowsFrom(next, RowsInPiece(row_bytes));
    if (rows.empty()) return absl::OkStatus();
    next = Raw(rows.back()) + 1;
    RF_RETURN_IF_ERROR(SpillIfNeeded());
    Piece& piece = NextPiece();
    piece.rows = std::move(rows);
    piece.bytes.resize(piece.rows.size() * row_bytes);
    absl::Status read;
    while (absl::IsAborted(read = source.snapshot.Read(piece.rows, piece.bytes.data())))
      RF_RETURN_IF_ERROR(disk_.Check());
    RF_RETURN_IF_ERROR(read);
    source.TakeKept(std::numeric_limits<size_t>::max());
    for (; !heap.empty() && Raw(heap.front().row) < next; heap.pop_back()) {
      std::pop_heap(heap.begin(), heap.end());
      std::memcpy(&piece.bytes[PositionAmong(piece.rows, heap.back().row) * row_bytes],
                  heap.back().value, row_bytes);
    }
    if (heap.empty()) source.kept.clear();
    const auto write = [files = files_, &piece, array](const Watch& /*progress*/) {
      RF_RETURN_IF_ERROR(DiskFault(files->spill.Overlay(array, piece.rows, piece.bytes)));
      return files->open.back().Append(piece.bytes);
    };
    RF_RETURN_IF_ERROR(disk_.Start(write));
  }
}

absl::Status ShardWriter::SpillIfNeeded() {
  const uint64_t run_bytes = std::min<uint64_t>(buffer_.limit() / 4, 64 << 20);
  for (bool found = true; found && buffer_.used() > run_bytes;) {
    found = false;
    for (size_t array = 0; array < arrays_.size(); ++array) {
      arrays_[array].TakeKept(run_bytes);
      if (arrays_[array].heap.empty()) continue;
      found = true;
      RF_RETURN_IF_ERROR(Spill(array));
    }
  }
  return absl::OkStatus();
}

absl::Status ShardWriter::Spill(size_t array) {
  Array& source = arrays_[array];
  std::vector<OldValue> sorted = std::exchange(source.heap, {});
  std::sort(sorted.begin(), sorted.end(),
            [](const OldValue& a, const OldValue& b) { return a.row < b.row; });
  const size_t row_bytes = source.snapshot.spec().row_bytes();
  const size_t record_bytes = sizeof(LocalRow) + row_bytes;
  for (size_t done = 0; done < sorted.size();) {
    const bool begins = done == 0;
    Piece& piece = NextPiece();
    piece.bytes.resize(std::min(RowsInPiece(record_bytes), sorted.size() - done) * record_bytes);
    for (size_t at = 0; at < piece.bytes.size(); at += record_bytes, ++done) {
      if (done + kPrefetchDistance < sorted.size())
        PrefetchRow(sorted[done + kPrefetchDistance].value, row_bytes);
      std::memcpy(&piece.bytes[at], &sorted[done].row, sizeof(LocalRow));
      std::memcpy(&piece.bytes[at + sizeof(LocalRow)], sorted[done].value, row_bytes);
    }
    RF_RETURN_IF_ERROR(
        disk_.Start([files = files_, &piece, array, begins](const Watch& /*progress*/) {
          if (begins) files->spill.BeginRun(array);
          return DiskFault(files->spill.Append(piece.bytes));
        }));
  }
  source.kept.clear();
  return absl::OkStatus();
}

}  // namespace rowfleet
