// Making, annotating and passing on errors.
#pragma once

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/text.h"

#define RF_RETURN_IF_ERROR(...)                                                    \
  do {                                                                             \
    if (absl::Status rf_status = (__VA_ARGS__); !rf_status.ok()) return rf_status; \
  } while (false)

#define RF_JOIN_TOKENS(a, b) a##b
#define RF_UNIQUE_NAME(line) RF_JOIN_TOKENS(rf_result_, line)
#define RF_ASSIGN_OR_RETURN(target, ...)                                        \
  auto RF_UNIQUE_NAME(__LINE__) = (__VA_ARGS__);                                \
  if (!RF_UNIQUE_NAME(__LINE__).ok()) return RF_UNIQUE_NAME(__LINE__).status(); \
  target = *std::move(RF_UNIQUE_NAME(__LINE__))

namespace rowfleet {

template <absl::StatusCode kCode>
struct ErrorMaker {
  template <typename... Parts>
  absl::Status operator()(const Parts&... parts) const {
    return absl::Status(kCode, Cat(parts...));
  }
};

// Each is called with the parts of its message.
// NOLINTBEGIN(readability-identifier-naming)
inline constexpr ErrorMaker<absl::StatusCode::kAborted> Aborted;
inline constexpr ErrorMaker<absl::StatusCode::kAlreadyExists> AlreadyExists;
inline constexpr ErrorMaker<absl::StatusCode::kDataLoss> DataLoss;
inline constexpr ErrorMaker<absl::StatusCode::kDeadlineExceeded> DeadlineExceeded;
inline constexpr ErrorMaker<absl::StatusCode::kFailedPrecondition> FailedPrecondition;
inline constexpr ErrorMaker<absl::StatusCode::kInternal> Internal;
inline constexpr ErrorMaker<absl::StatusCode::kInvalidArgument> InvalidArgument;
inline constexpr ErrorMaker<absl::StatusCode::kNotFound> NotFound;
inline constexpr ErrorMaker<absl::StatusCode::kOutOfRange> OutOfRange;
inline constexpr ErrorMaker<absl::StatusCode::kResourceExhausted> ResourceExhausted;
inline constexpr ErrorMaker<absl::StatusCode::kUnauthenticated> Unauthenticated;
inline constexpr ErrorMaker<absl::StatusCode::kUnavailable> Unavailable;
// NOLINTEND(readability-identifier-naming)

inline std::string MessageOf(const absl::Status& status) { return std::string(status.message()); }

// `status` with "context: " before its message, and the same code and payloads. OK stays OK.
template <typename... Parts>
absl::Status Annotate(const absl::Status& status, const Parts&... context) {
  if (status.ok()) return status;
  absl::Status annotated(status.code(), Cat(context..., ": ", status.message()));
  status.ForEachPayload([&](absl::string_view type, const absl::Cord& payload) {
    annotated.SetPayload(type, payload);
  });
  return annotated;
}

template <typename T, typename... Parts>
absl::StatusOr<T> Annotate(absl::StatusOr<T> result, const Parts&... context) {
  if (result.ok()) return result;
  return Annotate(result.status(), context...);
}

// The error of the system call that has just failed.
template <typename... Parts>
absl::Status ErrnoError(const Parts&... context) {
  const int number = errno;
  return {absl::ErrnoToStatusCode(number),
          Cat(context..., ": ", std::generic_category().message(number))};
}

}  // namespace rowfleet
