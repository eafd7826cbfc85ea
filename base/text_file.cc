#include "base/text_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/unique_fd.h"

namespace rowfleet {
namespace {

// `low` is the place of the low byte in each pair.
std::string NarrowUtf16(std::string_view bytes, size_t low) {
  std::string text;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const unsigned unit = static_cast<unsigned char>(bytes[i + low]) |
                          static_cast<unsigned char>(bytes[i + 1 - low]) << 8U;
    if (unit == 0xfeff) continue;
    text += unit < 0x80 ? static_cast<char>(unit) : (unit == 0xa0 ? ' ' : '?');
  }
  return text;
}

std::string ToUtf8(std::string_view bytes) {
  if (bytes.size() >= 2) {
    if (bytes.starts_with("\xff\xfe") || (bytes[0] != 0 && bytes[1] == 0)) {
      return NarrowUtf16(bytes, 0);
    }
    if (bytes.starts_with("\xfe\xff") || (bytes[0] == 0 && bytes[1] != 0)) {
      return NarrowUtf16(bytes, 1);
    }
  }
  return std::string(bytes);
}

absl::Status WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return ErrnoError("write");
    if (written > 0) bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status Sync(const UniqueFd& file) {
  const bool synced = fsync(file.get()) == 0 || errno == EINVAL;  // Some file systems cannot.
  return synced ? absl::OkStatus() : ErrnoError("fsync");
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot read ", Quote(path));
  std::string bytes;
  std::array<char, 16384> block;
  while (true) {
    const ssize_t got = read(file.get(), block.data(), block.size());
    if (got == 0) return bytes;
    if (got < 0 && errno != EINTR) return ErrnoError("cannot read ", Quote(path));
    if (got > 0) bytes.append(block.data(), got);
  }
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  const std::string draft = Cat(path, ".", absl::Hex(RandomId()));
  const UniqueFd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file.valid()) return ErrnoError("cannot write ", Quote(path));
  absl::Status status = WriteAll(file.get(), bytes);
  status.Update(Sync(file));
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0) status = ErrnoError("rename");
  if (!status.ok()) unlink(draft.c_str());
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  const UniqueFd names(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (names.valid()) status.Update(Sync(names));
  return Annotate(status, "cannot write ", Quote(path));
}

std::string NormalizeText(std::string_view bytes) {
  return absl::StrReplaceAll(
      ToUtf8(bytes), {{"\xef\xbb\xbf", ""}, {"\xc2\xa0", " "}, {"\r\n", "\n"}, {"\r", "\n"}});
}

absl::Status ForEachLine(std::string_view bytes, const LineVisitor& visit) {
  const std::string text = NormalizeText(bytes);
  constexpr std::string_view kGaps = " \t\v\f";
  std::vector<std::string_view> fields;
  int64_t number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    ++number;
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    line = line.substr(0, line.find('#'));
    fields.clear();
    for (size_t start = line.find_first_not_of(kGaps); start != std::string_view::npos;) {
      const size_t end = line.find_first_of(kGaps, start);
      fields.push_back(line.substr(start, end - start));
      start = line.find_first_not_of(kGaps, end);
    }
    if (!fields.empty()) RF_RETURN_IF_ERROR(Annotate(visit(number, fields), "line ", number));
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
