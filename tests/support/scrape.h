#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "net/host/host.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {

// Each value, by the name and the labels before it.
using Samples = std::map<std::string, double>;

inline absl::StatusOr<Samples> Scrape(const std::string& origin,
                                      std::vector<std::string> curl_flags = {}) {
  curl_flags.insert(curl_flags.begin(), {"/usr/bin/env", "curl", "--disable", "--noproxy", "*",
                                         "--fail", "-sS", origin + "/metrics"});
  Program curl(curl_flags);
  if (curl.Wait() != 0) return Unavailable(curl.errors());
  const std::string page = curl.output();
  Samples samples;
  for (const auto piece : absl::StrSplit(page, '\n', absl::SkipEmpty())) {
    const std::string line(piece);
    const size_t space = line.rfind(' ');
    if (line[0] != '#') samples[line.substr(0, space)] = std::stod(line.substr(space + 1));
  }
  return samples;
}

}  // namespace rowfleet
