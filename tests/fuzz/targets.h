// Each parser that we wrote, as a function of any bytes. It must not crash, hang, or take much
// memory, and it throws if it accepts what it should not.
#pragma once

#include <map>
#include <string>

namespace rowfleet::fuzz {

// `folder` is its own, for files.
using Target = void (*)(const std::string& bytes, const std::string& folder);

// By the name of its folder in tests/fuzz/corpus.
const std::map<std::string, Target>& Targets();

}  // namespace rowfleet::fuzz
