// The files that a manifest lists.
#pragma once

#include <functional>
#include <string>

#include "base/checksum.h"
#include "base/file.h"
#include "rowfleet/v1/checkpoint.pb.h"

namespace rowfleet {

// Called between the blocks of long work. An error ends it.
using Watch = std::function<absl::Status()>;

// A disk's error, with a code that nobody takes for an outage of the fleet, or for its rows' loss.
absl::Status DiskFault(const absl::Status& status);

class ChecksummedFile {
 public:
  ChecksummedFile(OutputFile file, std::string name)
      : file_(std::move(file)), name_(std::move(name)) {}

  absl::Status Append(std::span<const std::byte> bytes);
  absl::Status Append(std::string_view text) { return Append(std::as_bytes(std::span(text))); }

  // Waits for the disk.
  absl::StatusOr<v1::Manifest::File> Finish();

 private:
  OutputFile file_;
  std::string name_;
  StreamChecksum sum_;
  int64_t bytes_ = 0;
};

// An error unless it is there, and has its size.
absl::StatusOr<InputFile> OpenListed(const std::string& folder, const v1::Manifest::File& listed);

// The same, and it reads all of it.
absl::StatusOr<InputFile> OpenVerified(const std::string& folder, const v1::Manifest::File& listed,
                                       const Watch& watch);

}  // namespace rowfleet
