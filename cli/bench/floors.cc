#include "cli/bench/floors.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include "base/status.h"
#include "kernels/rows.h"
#include "net/host/host.h"

namespace rowfleet {
namespace {

// Of the sizes from 128 KiB to 1 MiB, this gives about the lowest floor.
constexpr size_t kChunkBytes = 256 << 10;

// A request is this header, then the ids, and for an add then the rows.
struct RequestHeader {
  uint64_t adds;
  uint64_t ids;
};

bool SendAll(const UniqueFd& socket, const void* data, size_t bytes, int flags = 0) {
  return send(socket.get(), data, bytes, flags | MSG_NOSIGNAL) == static_cast<ssize_t>(bytes);
}

bool ReceiveAll(const UniqueFd& socket, void* data, size_t bytes) {
  return recv(socket.get(), data, bytes, MSG_WAITALL) == static_cast<ssize_t>(bytes);
}

bool SendRequest(const UniqueFd& socket, RequestHeader header, std::span<const int64_t> ids) {
  std::array<iovec, 2> parts = {
      {{&header, sizeof header}, {const_cast<int64_t*>(ids.data()), ids.size_bytes()}}};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return sendmsg(socket.get(), &message, MSG_NOSIGNAL) ==
         static_cast<ssize_t>(sizeof header + ids.size_bytes());
}

void Configure(const UniqueFd& socket) {
  const int on = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

int Serve(const UniqueFd& socket, int64_t rows, size_t width) {
  MemoryFloor table(rows, width);
  const size_t row_bytes = width * sizeof(float);
  const size_t chunk_rows = std::max<size_t>(1, kChunkBytes / row_bytes);
  std::vector<float> chunk(chunk_rows * width);
  std::vector<int64_t> ids;
  RequestHeader header{};
  while (ReceiveAll(socket, &header, sizeof header)) {
    ids.resize(header.ids);
    bool ok = ReceiveAll(socket, ids.data(), ids.size() * sizeof(int64_t));
    for (size_t first = 0; ok && first < ids.size(); first += chunk_rows) {
      const auto part = std::span(ids).subspan(first, std::min(chunk_rows, ids.size() - first));
      if (header.adds != 0) {
        ok = ReceiveAll(socket, chunk.data(), part.size() * row_bytes);
        table.Add(part, chunk.data());
      } else {
        table.Gather(part, chunk.data());
        ok = SendAll(socket, chunk.data(), part.size() * row_bytes);
      }
    }
    if (!ok || (header.adds != 0 && !SendAll(socket, "", 1))) return 1;
  }
  return 0;
}

std::unique_ptr<float, void (*)(void*)> FreshMemory(size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  bytes = (bytes / kHugePage + 1) * kHugePage;
  auto* data = static_cast<float*>(std::aligned_alloc(kHugePage, bytes));
  if (data == nullptr) throw std::bad_alloc();
  madvise(data, bytes, MADV_HUGEPAGE);
  return {data, std::free};
}

struct Connection {
  UniqueFd near;
  UniqueFd far;
};

absl::StatusOr<Connection> ConnectOverLoopback() {
  RF_ASSIGN_OR_RETURN(const UniqueFd listener, BindTcp({"127.0.0.1", 0}));
  sockaddr_in address{};
  socklen_t size = sizeof address;
  auto* name = reinterpret_cast<sockaddr*>(&address);
  UniqueFd near(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (listen(listener.get(), 1) != 0 || getsockname(listener.get(), name, &size) != 0 ||
      connect(near.get(), name, size) != 0) {
    return ErrnoError("cannot connect over loopback");
  }
  UniqueFd far(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!far.valid()) return ErrnoError("cannot accept over loopback");
  Configure(near);
  Configure(far);
  return Connection{std::move(near), std::move(far)};
}

}  // namespace

MemoryFloor::MemoryFloor(int64_t rows, size_t width)
    : width_(width), data_(FreshMemory(rows * width * sizeof(float))) {
  std::fill_n(data_.get(), rows * width, 1.0F);
}

absl::StatusOr<double> TimeBareCopy(size_t bytes) {
  RF_ASSIGN_OR_RETURN(const Connection ends, ConnectOverLoopback());
  const auto source = FreshMemory(bytes);
  const auto target = FreshMemory(bytes);
  std::memset(source.get(), 1, bytes);
  // One send() or recv() moves at most 2 GiB, so the transfer goes in steps.
  const auto move = [&](const UniqueFd& socket, float* memory, auto transfer) {
    constexpr size_t kStep = 64 << 20;
    bool ok = true;
    for (size_t done = 0; ok && done < bytes; done += kStep) {
      ok = transfer(socket, reinterpret_cast<char*>(memory) + done, std::min(kStep, bytes - done));
    }
    shutdown(socket.get(), SHUT_WR);
    return ok;
  };
  const Time start = Clock::now();
  const std::jthread sender(
      [&] { move(ends.near, source.get(), [](const auto&... all) { return SendAll(all...); }); });
  if (!move(ends.far, target.get(), ReceiveAll)) return Unavailable("the bare copy was cut short");
  return ToSeconds(Clock::now() - start);
}

void MemoryFloor::Gather(std::span<const int64_t> ids, float* out) const {
  const size_t row_bytes = width_ * sizeof(float);
  const auto* table = reinterpret_cast<const std::byte*>(data_.get());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i + kPrefetchDistance < ids.size()) {
      PrefetchRow(table + ids[i + kPrefetchDistance] * row_bytes, row_bytes);
    }
    std::memcpy(out + i * width_, table + ids[i] * row_bytes, row_bytes);
  }
}

void MemoryFloor::Add(std::span<const int64_t> ids, const float* values) {
  const size_t row_bytes = width_ * sizeof(float);
  const auto* table = reinterpret_cast<const std::byte*>(data_.get());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i + kPrefetchDistance < ids.size()) {
      PrefetchRow(table + ids[i + kPrefetchDistance] * row_bytes, row_bytes);
    }
    float* row = data_.get() + ids[i] * width_;
    for (size_t j = 0; j < width_; ++j) row[j] += values[i * width_ + j];
  }
}

absl::StatusOr<SocketFloor> SocketFloor::Start(int64_t rows, size_t width) {
  RF_ASSIGN_OR_RETURN(Connection ends, ConnectOverLoopback());
  RF_ASSIGN_OR_RETURN(Subprocess server,
                      Subprocess::Fork([&] { return Serve(ends.far, rows, width); }));
  return SocketFloor(std::move(server), std::move(ends.near), width);
}

absl::Status SocketFloor::Pull(std::span<const int64_t> ids, float* out) {
  const bool ok = SendRequest(socket_, {0, ids.size()}, ids) &&
                  ReceiveAll(socket_, out, ids.size() * width_ * sizeof(float));
  return ok ? absl::OkStatus() : Unavailable("the socket floor's server is gone");
}

absl::Status SocketFloor::Add(std::span<const int64_t> ids, const float* values) {
  char acknowledgement = 0;
  const bool ok = SendRequest(socket_, {1, ids.size()}, ids) &&
                  SendAll(socket_, values, ids.size() * width_ * sizeof(float)) &&
                  ReceiveAll(socket_, &acknowledgement, 1);
  return ok ? absl::OkStatus() : Unavailable("the socket floor's server is gone");
}

}  // namespace rowfleet
