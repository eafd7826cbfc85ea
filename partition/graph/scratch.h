// Temporary files, which hold whatever grows with the number of edges.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/status.h"

namespace rowfleet {

// A folder of temporary files, which is removed with this object. Not thread-safe.
class Scratch {
 public:
  // The folder is made when it is first needed.
  explicit Scratch(std::string folder) : folder_(std::move(folder)) {}
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  // If the file will stand for one of the user's, `shown_as` is that one's name.
  std::string NewPath(const std::string& shown_as = "");

  // Names the user's files in an error, in place of those that stand for them.
  absl::Status WithUsersNames(const absl::Status& status) const;

 private:
  const std::string folder_;
  int files_ = 0;
  std::vector<std::pair<std::string, std::string>> aliases_;
};

// A list of plain records in a file that has no name, so that nothing is left after a kill.
template <typename Record>
class RecordFile {
 public:
  static constexpr int64_t kBlock = 1 << 12;

  static absl::StatusOr<RecordFile> Create(Scratch& scratch) {
    const std::string path = scratch.NewPath();
    RF_ASSIGN_OR_RETURN(OutputFile writer, OutputFile::Create(path));
    RF_ASSIGN_OR_RETURN(InputFile reader, InputFile::Open(path));
    unlink(path.c_str());
    return RecordFile(std::move(writer), std::move(reader));
  }

  int64_t size() const { return size_; }

  // Flush() reports an error, and must be called before the records are read.
  void Append(const Record& record) {
    pending_.push_back(record);
    if (++size_ % kBlock == 0) status_ = Flush();
  }

  absl::Status Flush() {
    if (status_.ok()) status_ = writer_.Append(std::as_bytes(std::span(pending_)));
    pending_.clear();
    return status_;
  }

  absl::Status Read(int64_t first, std::span<Record> out) const {
    return reader_.ReadAt(first * sizeof(Record), std::as_writable_bytes(out));
  }

  absl::Status Overwrite(int64_t first, std::span<const Record> records) {
    return writer_.WriteAt(first * sizeof(Record), std::as_bytes(records));
  }

  // Calls `visit` with the place of each block's first record, and the block, until it fails.
  template <typename Visitor>
  absl::Status ForEachBlock(Visitor visit) const {
    std::vector<Record> block;
    for (int64_t first = 0; first < size_; first += kBlock) {
      block.resize(std::min(kBlock, size_ - first));
      RF_RETURN_IF_ERROR(Read(first, block));
      RF_RETURN_IF_ERROR(visit(first, std::span(block)));
    }
    return absl::OkStatus();
  }

  template <typename Visitor>
  absl::Status ForEach(Visitor visit) const {
    return ForEachBlock([&](int64_t /*first*/, std::span<const Record> block) {
      for (const Record& record : block) visit(record);
      return absl::OkStatus();
    });
  }

 private:
  RecordFile(OutputFile writer, InputFile reader)
      : writer_(std::move(writer)), reader_(std::move(reader)) {}

  OutputFile writer_;
  InputFile reader_;
  std::vector<Record> pending_;
  int64_t size_ = 0;
  absl::Status status_;
};

}  // namespace rowfleet
