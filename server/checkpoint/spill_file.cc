#include "server/checkpoint/spill_file.h"

#include <unistd.h>

#include <cstring>

#include "base/status.h"

namespace rowfleet {

void SpillFile::BeginRun(size_t array) {
  last_array_ = array;
  runs_[array].push_back({bytes_, bytes_});
}

absl::Status SpillFile::Append(std::span<const std::byte> records) {
  if (!writer_) {
    RF_ASSIGN_OR_RETURN(writer_, OutputFile::Create(path_));
    RF_ASSIGN_OR_RETURN(reader_, InputFile::Open(path_));
    if (unlink(path_.c_str()) != 0) return ErrnoError("cannot remove ", Quote(path_));
  }
  RF_RETURN_IF_ERROR(writer_->Append(records));
  bytes_ += std::ssize(records);
  runs_[last_array_].back().end = bytes_;
  return absl::OkStatus();
}

absl::Status SpillFile::Overlay(size_t array, std::span<const LocalRow> rows,
                                std::span<std::byte> values) {
  std::vector<Run>& runs = runs_[array];
  for (Run& run : runs) RF_RETURN_IF_ERROR(OverlayRun(run, rows, values));
  std::erase_if(runs,
                [](const Run& run) { return run.next == run.end && run.used == run.block.size(); });
  return absl::OkStatus();
}

absl::Status SpillFile::OverlayRun(Run& run, std::span<const LocalRow> rows,
                                   std::span<std::byte> values) {
  constexpr size_t kBlockBytes = 128 << 10;
  const size_t row_bytes = values.size() / rows.size();
  const size_t record_bytes = sizeof(LocalRow) + row_bytes;
  for (;; run.used += record_bytes) {
    if (run.used == run.block.size()) {
      if (run.next == run.end || !reader_) return absl::OkStatus();
      const size_t records = std::max<size_t>(kBlockBytes / record_bytes, 1);
      run.block.resize(std::min<size_t>(records * record_bytes, run.end - run.next));
      RF_RETURN_IF_ERROR(reader_->ReadAt(run.next, run.block));
      run.next += std::ssize(run.block);
      run.used = 0;
    }
    LocalRow row{};
    std::memcpy(&row, &run.block[run.used], sizeof(row));
    if (row > rows.back()) return absl::OkStatus();
    if (row < rows.front()) return FailedPrecondition(Quote(path_), " was damaged on the disk");
    std::memcpy(&values[PositionAmong(rows, row) * row_bytes], &run.block[run.used + sizeof(row)],
                row_bytes);
  }
}

void SpillFile::Close() {
  writer_.reset();
  reader_.reset();
}

}  // namespace rowfleet
