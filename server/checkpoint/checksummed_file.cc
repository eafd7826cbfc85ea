#include "server/checkpoint/checksummed_file.h"

#include <vector>

#include "base/status.h"

namespace rowfleet {

absl::Status DiskFault(const absl::Status& status) {
  if (status.ok() || absl::IsResourceExhausted(status)) return status;
  return FailedPrecondition(status.message());
}

absl::Status ChecksummedFile::Append(std::span<const std::byte> bytes) {
  sum_.Add(bytes);
  bytes_ += std::ssize(bytes);
  return DiskFault(file_.Append(bytes));
}

absl::StatusOr<v1::Manifest::File> ChecksummedFile::Finish() {
  RF_RETURN_IF_ERROR(DiskFault(file_.Sync()));
  v1::Manifest::File listed;
  listed.set_name(name_);
  listed.set_bytes(bytes_);
  listed.set_xxh3(sum_.Hex());
  return listed;
}

absl::StatusOr<InputFile> OpenListed(const std::string& folder, const v1::Manifest::File& listed) {
  if (listed.name().find('/') != std::string::npos || !IsPrintable(listed.name())) {
    return FailedPrecondition("the manifest's ", Quote(listed.name()), " is no file's name");
  }
  absl::StatusOr<InputFile> file = InputFile::Open(Cat(folder, "/", listed.name()));
  if (!file.ok()) return DiskFault(file.status());
  if (file->size() == listed.bytes()) return file;
  return FailedPrecondition(Quote(file->path()), " is damaged: it has ", file->size(),
                            " bytes, and was saved with ", listed.bytes());
}

absl::StatusOr<InputFile> OpenVerified(const std::string& folder, const v1::Manifest::File& listed,
                                       const Watch& watch) {
  RF_ASSIGN_OR_RETURN(InputFile file, OpenListed(folder, listed));
  std::vector<std::byte> block(std::min<int64_t>(file.size(), 1 << 20));
  StreamChecksum sum;
  for (int64_t at = 0; at < file.size(); at += std::ssize(block)) {
    RF_RETURN_IF_ERROR(watch());
    block.resize(std::min(std::ssize(block), file.size() - at));
    RF_RETURN_IF_ERROR(DiskFault(file.ReadAt(at, block)));
    sum.Add(block);
  }
  if (sum.Hex() == listed.xxh3()) return file;
  return FailedPrecondition(Quote(file.path()), " is damaged: its checksum is ", sum.Hex(),
                            ", and was saved as ", Quote(listed.xxh3()));
}

}  // namespace rowfleet
