#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/status.h"

namespace rowfleet {
namespace {

// Some file systems cannot sync.
bool Synced(const UniqueFd& file) { return fsync(file.get()) == 0 || errno == EINVAL; }

}  // namespace

absl::StatusOr<InputFile> InputFile::Open(const std::string& path) {
  InputFile file;
  file.path_ = path;
  file.fd_ = UniqueFd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat facts {};
  if (!file.fd_.valid() || fstat(file.fd_.get(), &facts) != 0) {
    return ErrnoError("cannot read ", Quote(path));
  }
  file.stamp_ = {facts.st_size, facts.st_mtim.tv_sec * 1'000'000'000 + facts.st_mtim.tv_nsec};
  return file;
}

absl::StatusOr<size_t> InputFile::ReadOn(size_t bytes, std::string& text) {
  const size_t start = text.size();
  text.resize(start + bytes);
  size_t done = 0;
  while (done < bytes) {
    const ssize_t got = read(fd_.get(), text.data() + start + done, bytes - done);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) return ErrnoError("cannot read ", Quote(path_));
    if (got > 0) done += got;
  }
  text.resize(start + done);
  return done;
}

absl::Status InputFile::CheckHas(int64_t offset, uint64_t bytes, std::string_view what) const {
  if (offset <= size() && bytes <= static_cast<uint64_t>(size() - offset)) return absl::OkStatus();
  return InvalidArgument(Quote(path_), " is cut short: it ends at byte ", size(), ", and ", what,
                         " takes ", bytes, " bytes from byte ", offset);
}

absl::Status InputFile::ReadAt(int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t got = pread(fd_.get(), out.data(), out.size(), offset);
    if (got == 0) return InvalidArgument(Quote(path_), " is cut short at byte ", offset);
    if (got < 0 && errno != EINTR) return ErrnoError("cannot read ", Quote(path_));
    if (got < 0) continue;
    offset += got;
    out = out.subspan(got);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> InputFile::ReadPart(int64_t offset, uint64_t bytes,
                                                std::string_view what) const {
  constexpr uint64_t kLongestPart = 100'000'000;
  RF_RETURN_IF_ERROR(CheckHas(offset, bytes, what));
  if (bytes > kLongestPart) {
    return InvalidArgument(Quote(path_), ": ", what, ", at byte ", offset, ", claims to take ",
                           FormatBytes(bytes));
  }
  std::string part(bytes, '\0');
  RF_RETURN_IF_ERROR(ReadAt(offset, std::as_writable_bytes(std::span(part))));
  return part;
}

absl::StatusOr<OutputFile> OutputFile::Create(const std::string& path) {
  return OpenWith(path, O_CREAT | O_EXCL);
}

absl::StatusOr<OutputFile> OutputFile::Open(const std::string& path) { return OpenWith(path, 0); }

absl::StatusOr<OutputFile> OutputFile::OpenWith(const std::string& path, int flags) {
  OutputFile file;
  file.path_ = path;
  file.fd_ = UniqueFd(open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666));
  if (!file.fd_.valid()) return ErrnoError("cannot write ", Quote(path));
  return file;
}

absl::Status OutputFile::Append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return ErrnoError("cannot write ", Quote(path_));
    if (written > 0) bytes = bytes.subspan(written);
  }
  return absl::OkStatus();
}

absl::Status OutputFile::WriteAt(int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(fd_.get(), bytes.data(), bytes.size(), offset);
    if (written < 0 && errno != EINTR) return ErrnoError("cannot write ", Quote(path_));
    if (written < 0) continue;
    offset += written;
    bytes = bytes.subspan(written);
  }
  return absl::OkStatus();
}

absl::Status OutputFile::Sync() {
  return Synced(fd_) ? absl::OkStatus() : ErrnoError("cannot write ", Quote(path_));
}

absl::Status SyncFolder(const std::string& path) {
  const UniqueFd names(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!names.valid() || Synced(names)) return absl::OkStatus();
  return ErrnoError("cannot write ", Quote(path));
}

std::string PathBeside(const std::string& file, const std::string& path) {
  return path.starts_with('/') ? path : file.substr(0, file.rfind('/') + 1) + path;
}

}  // namespace rowfleet
