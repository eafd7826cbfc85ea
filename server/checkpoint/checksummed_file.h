// Writing and checking the files that a manifest lists with their sizes and checksums.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/checksum.h"
#include "base/file.h"
#include "rowfleet/v1/checkpoint.pb.h"

namespace rowfleet {

// Long work calls a Watch between blocks, and stops if it gives an error.
using Watch = std::function<absl::Status()>;

// Gives a disk's error a code that no caller mistakes for an outage of the fleet, or for lost rows.
absl::Status DiskFault(const absl::Status& status);

class ChecksummedFile {
 public:
  static absl::StatusOr<ChecksummedFile> Create(const std::string& folder, const std::string& name);

  absl::Status Append(std::span<const std::byte> bytes);
  absl::Status Append(std::string_view text) { return Append(std::as_bytes(std::span(text))); }

  // Waits until the file is on the disk, and gives its entry for the manifest.
  absl::StatusOr<v1::Manifest::File> Finish(const Watch& watch);

 private:
  ChecksummedFile(OutputFile file, std::string path, std::string name)
      : file_(std::move(file)), path_(std::move(path)), name_(std::move(name)) {}

  OutputFile file_;
  std::string path_;
  std::string name_;
  std::unique_ptr<StreamChecksum> sum_ = std::make_unique<StreamChecksum>();
  int64_t bytes_ = 0;
};

// Opens a file, and fails unless it has the size that the manifest lists.
absl::StatusOr<InputFile> OpenListed(const std::string& folder, const v1::Manifest::File& listed);

// Like OpenListed(), and also reads the whole file to verify its checksum.
absl::StatusOr<InputFile> OpenVerified(const std::string& folder, const v1::Manifest::File& listed,
                                       const Watch& watch);

}  // namespace rowfleet
