#pragma once

#include "base/text.h"
#include "cli/flags/flags.h"

namespace rowfleet {

// Validates a decimal integer. CLI11 alone would read 010 as 8, and truncate a number that is too
// large.
inline CLI::Validator Count(int64_t low = 0, int64_t high = INT64_MAX) {
  return {[=](std::string& text) -> std::string {
            const int64_t value = ParseInteger(text).value_or(-1);
            if (value < low || value > high) {
              return Cat(Quote(text), " is not a whole number from ", low, " to ", high);
            }
            text = Cat(value);
            return "";
          },
          ""};
}

// Validates a finite number. CLI11 alone would read an empty value as 0.
inline CLI::Validator Number() {
  return {[](const std::string& text) {
            return ParseNumber(text) ? "" : Quote(text) + " is not a finite number";
          },
          ""};
}

}  // namespace rowfleet
