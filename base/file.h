// Reading and writing files in pieces, for files too large to hold in memory. Every error names the
// file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace rowfleet {

class InputFile {
 public:
  // Identifies a version of a file: the stamp changes when the file is written or replaced.
  struct Stamp {
    int64_t size = 0;  // 0 for a pipe.
    int64_t modified_ns = 0;
    friend bool operator==(const Stamp&, const Stamp&) = default;
  };

  static absl::StatusOr<InputFile> Open(const std::string& path);

  const std::string& path() const { return path_; }
  const Stamp& stamp() const { return stamp_; }
  int64_t size() const { return stamp_.size; }

  // Appends the file's next `bytes` bytes to `text`, or fewer at the end of the file. Works on
  // pipes too.
  absl::StatusOr<size_t> ReadOn(size_t bytes, std::string& text);

  // Fails unless the whole range is in the file. `what` names the range in the error.
  absl::Status CheckHas(int64_t offset, uint64_t bytes, std::string_view what) const;

  absl::Status ReadAt(int64_t offset, std::span<std::byte> out) const;

  // Reads a range whose length may come from the file itself. Fails if the range is outside the
  // file, or longer than 100 MB.
  absl::StatusOr<std::string> ReadPart(int64_t offset, uint64_t bytes, std::string_view what) const;

 private:
  InputFile() = default;

  std::string path_;
  UniqueFd fd_;
  Stamp stamp_;
};

class OutputFile {
 public:
  // Fails if the file exists.
  static absl::StatusOr<OutputFile> Create(const std::string& path);

  // Fails unless the file exists.
  static absl::StatusOr<OutputFile> Open(const std::string& path);

  absl::Status Append(std::span<const std::byte> bytes);
  absl::Status Append(std::string_view text) { return Append(std::as_bytes(std::span(text))); }

  // It does not move the place where Append() writes.
  absl::Status WriteAt(int64_t offset, std::span<const std::byte> bytes);

  // After Sync() returns OK, the content survives a loss of power.
  absl::Status Sync();

 private:
  OutputFile() = default;
  static absl::StatusOr<OutputFile> OpenWith(const std::string& path, int flags);

  std::string path_;
  UniqueFd fd_;
};

// Does for the names in a folder what OutputFile::Sync() does for a file's content.
absl::Status SyncFolder(const std::string& path);

// Resolves `path`, if it is relative, against the folder that holds `file`.
std::string PathBeside(const std::string& file, const std::string& path);

}  // namespace rowfleet
