// Text files as people and their editors write them.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/file.h"
#include "base/progress.h"

namespace rowfleet {

// The file's bytes, as they are.
absl::StatusOr<std::string> ReadFile(const std::string& path);

// Replaces the file in one step, so that a reader never sees half of it.
// Once it returns, the file would survive a loss of power. A symbolic link is followed, and a pipe
// or a device is written to.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

// UTF-8 with "\n" line ends and plain spaces, from UTF-8 or UTF-16 with or without a byte-order
// mark, any line ends, and no-break spaces.
std::string NormalizeText(std::string_view bytes);

using LineVisitor = std::function<absl::Status(int64_t line, std::span<const std::string_view>)>;

// Calls `visit` with the fields of each line that has any. Fields are parted by white space, and
// '#' starts a comment. An error stops it, and gains the line's number.
absl::Status ForEachLine(std::string_view bytes, const LineVisitor& visit);

using RawLineVisitor = std::function<absl::Status(std::string_view)>;

// The same with each whole line but for its comment, read a block at a time.
absl::Status ForEachLine(InputFile& file, const RawLineVisitor& visit,
                         const OnProgress& on_progress);

}  // namespace rowfleet
