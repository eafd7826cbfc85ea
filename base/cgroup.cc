#include "base/cgroup.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/text_file.h"

namespace rowfleet {

std::vector<Cgroup> FindCgroups(const std::string& root, std::string_view controller) {
  std::vector<Cgroup> groups;
  const std::string lines = ReadKernelFile(root + "/proc/self/cgroup");
  for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    // Version 1 names its controllers, as in "cpu,cpuacct", and has a folder or a link for each.
    const int version = fields[1].empty() ? 2 : 1;
    if (version == 1 && !absl::StrContains(Cat(",", fields[1], ","), Cat(",", controller, ","))) {
      continue;
    }
    const std::string mount = Cat(root, "/sys/fs/cgroup", version == 1 ? Cat("/", controller) : "");
    std::string path = fields[2] == "/" ? "" : fields[2];
    while (true) {
      groups.push_back({mount + path, version});
      const size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return groups;
}

std::string ReadKernelFile(const std::string& path) { return ReadFile(path).value_or(""); }

std::optional<uint64_t> NumberAfter(std::string_view text, std::string_view key) {
  const size_t line = Cat("\n", text).find(Cat("\n", key));
  if (line == std::string::npos) return std::nullopt;
  const size_t start = text.find_first_not_of(" \t", line + key.size());
  if (start == std::string::npos) return std::nullopt;
  const int64_t number =
      ParseInteger(text.substr(start, text.find_first_of(" \t\n", start) - start)).value_or(-1);
  if (number < 0) return std::nullopt;
  return number;
}

}  // namespace rowfleet
