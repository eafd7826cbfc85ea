#include "server/checkpoint/checksummed_file.h"

#include <fcntl.h>

#include <vector>

#include "base/status.h"

namespace rowfleet {

absl::Status DiskFault(const absl::Status& status) {
  if (status.ok() || absl::IsResourceExhausted(status)) return status;
  return FailedPrecondition(status.message());
}

absl::StatusOr<ChecksummedFile> ChecksummedFile::Create(const std::string& folder,
                                                        const std::string& name) {
  const std::string path = Cat(folder, "/", name);
  absl::StatusOr<OutputFile> file = OutputFile::Create(path);
  RF_RETURN_IF_ERROR(DiskFault(file.status()));
  return ChecksummedFile(*std::move(file), path, name);
}

absl::Status ChecksummedFile::Append(std::span<const std::byte> bytes) {
  sum_->Add(bytes);
  bytes_ += std::ssize(bytes);
  return DiskFault(file_.Append(bytes));
}

absl::StatusOr<v1::Manifest::File> ChecksummedFile::Finish(const Watch& watch) {
  // One fsync() of a large file could take so long that a slow disk would look stalled. So the file
  // is written back in steps, the next of which is always on its way. An error here is left for the
  // fsync() to report, as that is on another descriptor.
  constexpr int64_t kStep = 16 << 20;
  if (bytes_ > kStep) {
    const UniqueFd other(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    for (int64_t at = 0; other.valid() && at < bytes_; at += kStep) {
      RF_RETURN_IF_ERROR(watch());
      sync_file_range(other.get(), at, 4 * kStep, SYNC_FILE_RANGE_WRITE);
      sync_file_range(other.get(), at, kStep, SYNC_FILE_RANGE_WAIT_BEFORE);
    }
  }
  RF_RETURN_IF_ERROR(watch());
  RF_RETURN_IF_ERROR(DiskFault(file_.Sync()));
  v1::Manifest::File listed;
  listed.set_name(name_);
  listed.set_bytes(bytes_);
  listed.set_xxh3(sum_->Hex());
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
