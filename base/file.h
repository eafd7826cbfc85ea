// Files too large to hold in memory. Every error names the file.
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
  // It changes when the file is written or replaced.
  struct Stamp {
    int64_t size = 0;  // 0 for a pipe.
    int64_t modified_ns = 0;
    friend bool operator==(const Stamp&, const Stamp&) = default;
  };

  static absl::StatusOr<InputFile> Open(const std::string& path);

  const std::string& path() const { return path_; }
  const Stamp& stamp() const { return stamp_; }
  int64_t size() const { return stamp_.size; }

  // Adds up to `bytes` more to `text`, and fewer only at the end. It reads a pipe too.
  absl::StatusOr<size_t> ReadOn(size_t bytes, std::string& text);

  // An error, in which `what` stands for them, unless these bytes are all in the file.
  absl::Status CheckHas(int64_t offset, uint64_t bytes, std::string_view what) const;

  absl::Status ReadAt(int64_t offset, std::span<std::byte> out) const;

  // For a length that the file itself gave.
  absl::StatusOr<std::string> ReadPart(int64_t offset, uint64_t bytes, std::string_view what) const;

 private:
  InputFile() = default;

  std::string path_;
  UniqueFd fd_;
  Stamp stamp_;
};

class OutputFile {
 public:
  // An error if it exists.
  static absl::StatusOr<OutputFile> Create(const std::string& path);

  // An error unless it exists.
  static absl::StatusOr<OutputFile> Open(const std::string& path);

  absl::Status Append(std::span<const std::byte> bytes);
  absl::Status Append(std::string_view text) { return Append(std::as_bytes(std::span(text))); }

  // Once it returns, the content would survive a loss of power.
  absl::Status Sync();

 private:
  OutputFile() = default;
  static absl::StatusOr<OutputFile> OpenWith(const std::string& path, int flags);

  std::string path_;
  UniqueFd fd_;
};

// Does for the names in a folder what OutputFile::Sync() does for a file's content.
absl::Status SyncFolder(const std::string& path);

// `path`, which if it is relative starts from the folder of `file`.
std::string PathBeside(const std::string& file, const std::string& path);

}  // namespace rowfleet
