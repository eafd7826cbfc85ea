#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <string>
#include <vector>

#include "base/status.h"

namespace rowfleet {

using absl::StatusCode;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

inline absl::Status StatusIn(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusIn(const absl::StatusOr<T>& result) {
  return result.status();
}

inline ::testing::AssertionResult Succeeded(const absl::Status& status) {
  return status.ok() ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << status;
}

inline ::testing::AssertionResult Failed(const absl::Status& status, StatusCode code,
                                         const std::string& words) {
  if (status.code() == code && MessageOf(status).find(words) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure()
         << "wanted " << code << " with \"" << words << "\", got " << status;
}

// The value of a result that the test cannot go on without.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

inline std::vector<int64_t> Iota(int64_t count, int64_t first = 0) {
  std::vector<int64_t> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

using IdList = std::vector<int64_t>;
using Floats = std::vector<float>;

}  // namespace rowfleet

#define EXPECT_OK(...) EXPECT_TRUE(::rowfleet::Succeeded(::rowfleet::StatusIn(__VA_ARGS__)))
#define ASSERT_OK(...) ASSERT_TRUE(::rowfleet::Succeeded(::rowfleet::StatusIn(__VA_ARGS__)))
#define EXPECT_ERROR(call, code, words) \
  EXPECT_TRUE(::rowfleet::Failed(::rowfleet::StatusIn(call), ::absl::StatusCode::code, words))
