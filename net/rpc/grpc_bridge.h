// Converts between gRPC's types and ours. Only the files of net/rpc/ that call gRPC include this.
#pragma once

#include <grpc/grpc.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/status.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/time.h"
#include "net/wire/frame.h"

namespace rowfleet {

inline constexpr const char* kAuthorizationKey = "authorization";
inline constexpr std::string_view kBearerPrefix = "Bearer ";

// Clients and servers both use these.
inline constexpr std::pair<const char*, int> kTransportArguments[] = {
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMaxFrameBytes},
    // A chunk goes as one HTTP/2 frame, and flow control lets many be on their way. Leave the
    // bandwidth probe on: without it the connection's own window stays at 64 KiB.
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, (1 << 24) - 1},
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 16 << 20},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
    {GRPC_ARG_ENABLE_CHANNELZ, 0},
};

// gRPC mallocs its receive buffers, up to 4 MiB of them at a time, and they cannot be pooled. Until
// a program has freed one large block, glibc gives such memory back to the system after every call,
// and faulting it in again doubles the time of a pull. This frees one, as dropping a tensor would.
// It sets nothing, and does nothing where the host has tuned or replaced malloc.
inline void ExpectLargeAllocations() {
  static std::once_flag once;
  std::call_once(once, [] {
    void* volatile block = std::malloc(8 << 20);
    std::free(block);
  });
}

inline gpr_timespec ToTimespec(Time deadline) {
  const auto wait = std::chrono::ceil<std::chrono::microseconds>(deadline - Clock::now());
  // gRPC would round the present up to its next millisecond.
  if (wait.count() <= 0) return gpr_inf_past(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_micros(wait.count(), GPR_TIMESPAN));
}

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

inline grpc::Status ToGrpc(const absl::Status& status) {
  // A message travels as metadata, of which a peer takes only 8 KiB, after escaping.
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, 2000))};
}

inline grpc::ByteBuffer ToByteBuffer(OutFrame frame) {
  // gRPC frees each slice on any thread, ordered by locks that ThreadSanitizer cannot see. The
  // atomic count makes the same order visible to it.
  struct Loan {
    Buffer buffer;
    std::shared_ptr<const void> tail_owner;
    std::atomic<size_t> slices = 0;
  };
  auto* loan = new Loan{std::move(frame.buffer), std::move(frame.tail_owner)};
  loan->slices.store(1 + frame.tail.size(), std::memory_order_release);
  const auto give_back = [](void* returned) {
    auto* ended = static_cast<Loan*>(returned);
    if (ended->slices.fetch_sub(1, std::memory_order_acq_rel) == 1) delete ended;
  };
  std::vector<grpc::Slice> slices;
  slices.reserve(1 + frame.tail.size());
  const auto lend = [&](std::span<const std::byte> bytes) {
    slices.emplace_back(const_cast<std::byte*>(bytes.data()), bytes.size(), give_back, loan);
  };
  lend(frame.bytes);
  for (const std::span<const std::byte> piece : frame.tail) lend(piece);
  return {slices.data(), slices.size()};
}

inline InFrame ToInFrame(const grpc::ByteBuffer& bytes) {
  auto slices = std::make_shared<std::vector<grpc::Slice>>();
  // It fails only for a buffer that holds no message, which then reads as an empty one.
  static_cast<void>(bytes.Dump(slices.get()));
  InFrame frame;
  frame.pieces.reserve(slices->size());
  for (const grpc::Slice& slice : *slices) {
    frame.pieces.emplace_back(reinterpret_cast<const std::byte*>(slice.begin()), slice.size());
  }
  frame.owner = std::move(slices);
  return frame;
}

}  // namespace rowfleet
