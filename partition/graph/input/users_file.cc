#include "partition/graph/input/users_file.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text_file.h"
#include "tensor/files/npy.h"

namespace rowfleet {
namespace {

constexpr size_t kCopiedBytes = 1 << 20;

struct ArchiveMember {
  std::string name;  // Empty unless the file is an archive.
  std::string path;
};

absl::Status ReadableInPython(const std::string& path, std::string_view kind) {
  return InvalidArgument(Quote(path), " is ", kind,
                         ", which Python reads: ", "pass it to rowfleet.partition_graph()");
}

absl::StatusOr<std::string> CopyPipe(const std::string& path, Scratch& scratch) {
  std::string copy = scratch.NewPath(path);
  RF_ASSIGN_OR_RETURN(InputFile in, InputFile::Open(path));
  RF_ASSIGN_OR_RETURN(OutputFile out, OutputFile::Create(copy));
  for (std::string block;; block.clear()) {
    RF_ASSIGN_OR_RETURN(const size_t got, in.ReadOn(kCopiedBytes, block));
    if (got == 0) return copy;
    RF_RETURN_IF_ERROR(out.Append(block));
  }
}

// Finder and Windows add these to the archives that they make.
bool IsClutter(const std::string& member) {
  const std::string name = std::filesystem::path(member).filename();
  return member.starts_with("__MACOSX/") || name.starts_with('.') || name == "Thumbs.db";
}

// `path` is read, and `shown` is the user's name for it. A plain file is its own only member.
absl::StatusOr<std::vector<ArchiveMember>> Unpack(const std::string& path, const std::string& shown,
                                                  Scratch& scratch) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> owned(archive_read_new(),
                                                                     archive_read_free);
  archive* const reader = owned.get();
  for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                             archive_read_support_filter_xz, archive_read_support_filter_zstd,
                             archive_read_support_filter_lz4, archive_read_support_format_zip,
                             archive_read_support_format_tar, archive_read_support_format_raw,
                             archive_read_support_format_empty}) {
    support(reader);
  }
  const auto damaged = [&] {
    const char* const why = archive_error_string(reader);
    return InvalidArgument("cannot unpack ", Quote(shown),
                           ", which may be cut short: ", why == nullptr ? "it is damaged" : why);
  };
  if (archive_read_open_filename(reader, path.c_str(), kCopiedBytes) != ARCHIVE_OK)
    return damaged();
  std::vector<ArchiveMember> members;
  std::string block(kCopiedBytes, '\0');
  archive_entry* entry = nullptr;
  for (int result = 0; (result = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
    if (result < ARCHIVE_WARN) return damaged();
    const bool is_archive = archive_format(reader) != ARCHIVE_FORMAT_RAW;
    if (!is_archive && archive_filter_count(reader) == 1) break;
    const char* const stored_name = archive_entry_pathname(entry);
    const std::string name = is_archive ? (stored_name == nullptr ? "?" : stored_name) : "";
    if (archive_entry_filetype(entry) != AE_IFREG || IsClutter(name)) continue;
    if (name.ends_with("data.pkl")) return ReadableInPython(shown, "a file of PyTorch");
    if (name == "[Content_Types].xml" || name == "mimetype" || name.starts_with("xl/"))
      return InvalidArgument(Quote(shown), " is a spreadsheet; save it as CSV");
    members.push_back({name, scratch.NewPath(shown)});
    RF_ASSIGN_OR_RETURN(OutputFile out, OutputFile::Create(members.back().path));
    for (ssize_t got = 0; (got = archive_read_data(reader, block.data(), block.size())) != 0;) {
      if (got < 0) return damaged();
      RF_RETURN_IF_ERROR(out.Append(std::string_view(block).substr(0, got)));
    }
  }
  if (members.empty()) members.push_back({"", path});
  return members;
}

absl::StatusOr<UsersFile> OpenNpz(std::vector<ArchiveMember> members, const std::string& shown,
                                  const std::string& wanted) {
  std::vector<std::string> names;
  for (ArchiveMember& member : members) {
    member.name.resize(member.name.size() - std::string_view(".npy").size());
    names.push_back(member.name);
  }
  const auto has = [&](const std::string& name) { return std::ranges::count(names, name) > 0; };
  if (has("format") && has("shape")) return ReadableInPython(shown, "a sparse matrix of SciPy");
  if (!wanted.empty() && members.size() > 1 && !has(wanted)) {
    return NotFound(Quote(shown), " has no array ", Quote(wanted), ", only ",
                    absl::StrJoin(names, ", "));
  }
  UsersFile opened;
  for (const ArchiveMember& member : members) {
    if (!wanted.empty() && members.size() > 1 && member.name != wanted) continue;
    RF_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(member.path));
    RF_ASSIGN_OR_RETURN(opened.tensors.emplace_back(),
                        Annotate(FindNpyTensor(file), "the array ", Quote(member.name)));
    if (member.name != "arr_0" || members.size() > 1) opened.tensors.back().name = member.name;
  }
  return opened;
}

absl::StatusOr<UsersFile> OpenPlain(const std::string& path, const std::string& shown,
                                    const std::string& wanted) {
  RF_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  RF_ASSIGN_OR_RETURN(const std::string start,
                      file.ReadPart(0, std::min<int64_t>(file.size(), 4096), "its start"));
  if (IsNpy(file) || (start.size() > 8 && start[8] == '{' && start[7] == 0 && start[6] == 0)) {
    RF_ASSIGN_OR_RETURN(std::vector<StoredTensor> tensors, FindTensors(path, wanted));
    return UsersFile{"", std::move(tensors)};
  }
  const std::string text = NormalizeText(start);
  const bool is_binary = text.find('\0') != std::string::npos;
  if (start.starts_with("PAR1") && is_binary) return ReadableInPython(shown, "a Parquet file");
  if (start.starts_with("\x80\x02\x8a")) return ReadableInPython(shown, "a file of PyTorch");
  const std::pair<bool, const char*> other_kinds[] = {
      {start.starts_with('\x80'), "a pickle"},
      {start.starts_with("\x89HDF"), "an HDF5 file"},
      {start.starts_with("MATLAB") && is_binary, "a MATLAB file"},
      {start.starts_with("ARROW1"), "an Arrow file"},
      {start.starts_with("\xd0\xcf\x11\xe0"), "a spreadsheet"},
      {text.starts_with('{') || text.starts_with("[[") || text.starts_with("[{"), "JSON"},
      {text.starts_with("<?xml") || text.starts_with("<!DOCTYPE"), "XML or HTML"},
      {text.starts_with("version https://git-lfs"), "a pointer of Git LFS"},
      {is_binary, "binary"}};
  for (const auto& [matches, kind] : other_kinds) {
    if (!matches) continue;
    return InvalidArgument(Quote(shown), " is ", kind, "; save its data as CSV, .npy, .npz or ",
                           "safetensors, or load it in Python for rowfleet.partition_graph()");
  }
  return UsersFile{path};
}

}  // namespace

absl::StatusOr<UsersFile> UsersFile::Open(const std::string& path, const std::string& tensor,
                                          Scratch& scratch) {
  std::error_code reported_below;
  if (std::filesystem::is_directory(path, reported_below)) {
    for (const auto& entry : std::filesystem::directory_iterator(path, reported_below)) {
      // Hive names its folders as in "day=3".
      if (entry.path().extension() == ".parquet" ||
          (entry.is_directory(reported_below) &&
           absl::StrContains(entry.path().filename().string(), "=")))
        return ReadableInPython(path, "Parquet");
    }
    return InvalidArgument(Quote(path), " is a folder, and not one of OGB's raw folders");
  }
  std::string readable = path;
  if (!std::filesystem::is_regular_file(path, reported_below)) {
    RF_ASSIGN_OR_RETURN(readable, CopyPipe(path, scratch));
  }
  RF_RETURN_IF_ERROR(InputFile::Open(readable).status());
  RF_ASSIGN_OR_RETURN(std::vector<ArchiveMember> members, Unpack(readable, path, scratch));
  const auto is_array = [](const ArchiveMember& member) { return member.name.ends_with(".npy"); };
  if (std::ranges::all_of(members, is_array)) return OpenNpz(std::move(members), path, tensor);
  if (members.size() == 1) return OpenPlain(members[0].path, path, tensor);
  return InvalidArgument(Quote(path), " holds ", members.size(), " files, such as ",
                         Quote(members[0].name), " and ", Quote(members[1].name),
                         "; unpack it, and name one");
}

std::string StemOf(const std::string& path) {
  std::filesystem::path name = std::filesystem::path(path).filename();
  for (const char* compression : {".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip"}) {
    if (name.extension() == compression) name = name.stem();
  }
  return name.stem();
}

}  // namespace rowfleet
