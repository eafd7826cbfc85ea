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

// Converts UTF-8 or UTF-16, with or without a byte-order mark, to UTF-8. Every line end becomes
// "\n", and every no-break space a plain one.
std::string NormalizeText(std::string_view bytes);

using LineVisitor = std::function<absl::Status(int64_t line, std::span<const std::string_view>)>;

// Calls `visit` with the fields of each line that has any. Fields are separated by white space, and
// '#' starts a comment. The first error is returned, with the line's number added.
absl::Status ForEachLine(std::string_view bytes, const LineVisitor& visit);

using RawLineVisitor = std::function<absl::Status(std::string_view)>;

// Calls `visit` with each whole line, and reads the file a block at a time.
absl::Status ForEachLine(InputFile& file, const RawLineVisitor& visit,
                         const OnProgress& on_progress);

}  // namespace rowfleet
