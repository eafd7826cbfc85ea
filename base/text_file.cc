#include "base/text_file.h"

#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "base/system_memory.h"

namespace rowfleet {
namespace {

constexpr size_t kTextBlockBytes = 1 << 20;

// The name of the text's encoding for iconv, or null for UTF-8. The rule is YAML's: a byte-order
// mark decides, and else the zero byte that UTF-16 gives to a first character in ASCII.
const char* Utf16EncodingOf(std::string_view bytes) {
  if (bytes.size() < 2) return nullptr;
  if (bytes.starts_with("\xff\xfe") || (bytes[0] != 0 && bytes[1] == 0)) return "UTF-16LE";
  if (bytes.starts_with("\xfe\xff") || (bytes[0] == 0 && bytes[1] != 0)) return "UTF-16BE";
  return nullptr;
}

std::string ToUtf8(std::string_view bytes) {
  const char* const encoding = Utf16EncodingOf(bytes);
  if (encoding == nullptr) return std::string(bytes);
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t unread = bytes.size() / 2 * 2;
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    LogWarning("the file is in ", encoding, ", which this system's iconv lacks; save it as UTF-8");
    return std::string(bytes);
  }
  // iconv stops at half a surrogate pair, which becomes the replacement character.
  while (iconv(converter, &in, &unread, &out, &room) == static_cast<size_t>(-1) && unread > 0) {
    out = std::ranges::copy(std::string_view("\xef\xbf\xbd"), out).out;
    room -= 3;
    in += 2;
    unread -= 2;
  }
  iconv_close(converter);
  text.resize(out - text.data());
  return text;
}

absl::Status ReadToEnd(InputFile& file, std::string& bytes) {
  for (size_t block = 16384;; block = bytes.size()) {
    if (block > kTextBlockBytes) {
      RF_RETURN_IF_ERROR(Annotate(CheckSpareMemory(4 * block), "cannot read ", Quote(file.path())));
    }
    RF_ASSIGN_OR_RETURN(const size_t got, file.ReadOn(block, bytes));
    if (got < block) return absl::OkStatus();
  }
}

// On entry `number` is the number of the line before `text`, and on return that of its last line.
absl::Status VisitLines(std::string_view text, const RawLineVisitor& visit, int64_t& number) {
  while (!text.empty()) {
    ++number;
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    RF_RETURN_IF_ERROR(Annotate(visit(line), "line ", number));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  RF_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  std::string bytes;
  RF_RETURN_IF_ERROR(ReadToEnd(file, bytes));
  return bytes;
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  std::error_code missing;
  if (std::filesystem::is_other(path, missing)) {
    RF_ASSIGN_OR_RETURN(OutputFile stream, OutputFile::Open(path));
    return stream.Append(bytes);
  }
  const std::string real = std::filesystem::canonical(path, missing);
  const std::string& target = missing ? path : real;
  const std::string draft = Cat(target, ".", absl::Hex(RandomId()));
  const auto write = [&] {
    RF_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(draft));
    RF_RETURN_IF_ERROR(file.Append(bytes));
    RF_RETURN_IF_ERROR(file.Sync());
    if (rename(draft.c_str(), target.c_str()) != 0) return ErrnoError("cannot write ", Quote(path));
    return SyncFolder(PathBeside(target, "."));
  };
  const absl::Status status = write();
  if (status.ok()) return status;
  unlink(draft.c_str());
  return {status.code(), absl::StrReplaceAll(status.message(), {{Quote(draft), Quote(path)}})};
}

std::string NormalizeText(std::string_view bytes) {
  return absl::StrReplaceAll(
      ToUtf8(bytes), {{"\xef\xbb\xbf", ""}, {"\xc2\xa0", " "}, {"\r\n", "\n"}, {"\r", "\n"}});
}

absl::Status ForEachLine(std::string_view bytes, const LineVisitor& visit) {
  int64_t number = 0;
  const auto split = [&](std::string_view line) {
    line = line.substr(0, line.find('#'));
    std::vector<std::string_view> fields;
    for (const auto field : absl::StrSplit(absl::string_view(line.data(), line.size()),
                                           absl::ByAnyChar(" \t\v\f"), absl::SkipEmpty())) {
      fields.emplace_back(field.data(), field.size());
    }
    return fields.empty() ? absl::OkStatus() : visit(number, fields);
  };
  return VisitLines(NormalizeText(bytes), split, number);
}

absl::Status ForEachLine(InputFile& file, const RawLineVisitor& visit,
                         const OnProgress& on_progress) {
  std::string block;
  int64_t number = 0;
  for (int64_t done = 0;;) {
    RF_ASSIGN_OR_RETURN(const size_t got, file.ReadOn(kTextBlockBytes, block));
    const bool is_utf16 = done == 0 && Utf16EncodingOf(block) != nullptr;
    if (is_utf16) RF_RETURN_IF_ERROR(ReadToEnd(file, block));
    if (is_utf16 || got < kTextBlockBytes) return VisitLines(NormalizeText(block), visit, number);
    // A "\r" at the very end may be half of a line's end.
    const size_t whole = block.find_last_of("\r\n", block.size() - 1 - block.ends_with('\r')) + 1;
    if (whole == 0) return InvalidArgument("line ", number + 1, " is over ", FormatBytes(got));
    RF_RETURN_IF_ERROR(VisitLines(NormalizeText({block.data(), whole}), visit, number));
    block.erase(0, whole);
    done += static_cast<int64_t>(got);
    if (on_progress && file.size() > 0) on_progress(1.0 * done / file.size());
  }
}

}  // namespace rowfleet
