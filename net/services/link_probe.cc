#include "net/services/link_probe.h"

#include <algorithm>
#include <array>
#include <deque>

namespace rowfleet {
namespace {

constexpr int64_t kLeastChunkBytes = 8 << 10;
constexpr int64_t kMostChunkBytes = 1 << 20;

// A stream of Drain, and what has come through it.
class Pipe {
 public:
  struct Mark {
    int64_t bytes = 0;        // All that had arrived by then.
    int64_t nanoseconds = 0;  // On the receiver's clock.
  };

  Pipe(const Address& server, const Credentials& credentials, const WaitLimit& limit)
      : channel_(poller_, server, credentials), limit_(limit) {}

  bool writable() const { return call_.writable(); }
  int64_t in_flight() const { return in_flight_.empty() ? 0 : in_flight_.back() - last_.bytes; }
  const Mark& last() const { return last_; }

  // Sends a Filler message, encoded by hand with a three-byte length so that its content is not
  // copied.
  void Send(int64_t bytes) {
    static std::array<std::byte, kMostChunkBytes> zeros;  // Not const, which would put it on disk.
    const std::array header = {int64_t{0x0a}, bytes | 0x80, bytes >> 7 | 0x80, bytes >> 14};
    OutFrame frame{Buffer(header.size()), {}, {std::span(zeros).first(bytes)}};
    std::ranges::transform(header, frame.buffer.data(),
                           [](int64_t byte) { return static_cast<std::byte>(byte); });
    frame.bytes = {frame.buffer.data(), header.size()};
    in_flight_.push_back(last_.bytes + in_flight() + bytes);
    call_.Write(std::move(frame));
  }

  // Waits for anything to happen.
  absl::Status Advance() {
    RF_RETURN_IF_ERROR(limit_.Check());
    poller_.Poll(After(kLimitCheckPeriod));
    while (const std::optional<InFrame> frame = call_.TakeReply()) {
      v1::Arrival arrival;
      RF_RETURN_IF_ERROR(MergePieces(frame->pieces, arrival));
      if (in_flight_.empty()) return Internal("it answered more than it was sent");
      last_ = {in_flight_.front(), arrival.nanoseconds()};
      in_flight_.pop_front();
    }
    if (!call_.outcome()) return absl::OkStatus();
    return call_.outcome()->ok() ? Unavailable("it hung up") : *call_.outcome();
  }

  absl::Status Flush() {
    while (!writable() || in_flight() > 0) RF_RETURN_IF_ERROR(Advance());
    return absl::OkStatus();
  }

 private:
  Poller poller_;
  Channel channel_;
  Call call_{channel_, kDrainPath};
  const WaitLimit& limit_;
  std::deque<int64_t> in_flight_;  // The running total after each chunk.
  Mark last_;
};

absl::StatusOr<Clock::duration> ShortestRoundTrip(Pipe& pipe, Duration span) {
  RF_RETURN_IF_ERROR(pipe.Flush());
  auto shortest = Clock::duration::max();
  const Time end = After(span / 8);
  for (int trips = 0; trips < 4 || (trips < 100 && Clock::now() < end); ++trips) {
    const Time start = Clock::now();
    pipe.Send(1);
    RF_RETURN_IF_ERROR(pipe.Flush());
    shortest = std::min(shortest, Clock::now() - start);
  }
  return shortest;
}

// Never has more in flight than has arrived, so a slow link is not left with minutes of backlog.
absl::Status SendUntil(Pipe& pipe, Time end) {
  const int64_t least = pipe.last().bytes + pipe.in_flight() + 4 * kLeastChunkBytes;
  while (Clock::now() < end || pipe.last().bytes < least) {
    const int64_t window = std::max(pipe.last().bytes, 4 * kLeastChunkBytes);
    if (pipe.writable() && pipe.in_flight() < window) {
      pipe.Send(std::clamp(window / 32, kLeastChunkBytes, kMostChunkBytes));
    }
    RF_RETURN_IF_ERROR(pipe.Advance());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Measurement> MeasureLink(const Address& server, const Credentials& credentials,
                                            Duration span, const WaitLimit& limit) {
  constexpr int kTripsToGetGoing = 16;  // TCP's window and gRPC's both start small, and double.
  Pipe pipe(server, credentials, limit);
  RF_ASSIGN_OR_RETURN(const Clock::duration trip, ShortestRoundTrip(pipe, span));
  const Clock::duration warm_up = std::max<Clock::duration>(span / 3, kTripsToGetGoing * trip);
  RF_RETURN_IF_ERROR(SendUntil(pipe, Clock::now() + warm_up));
  const Pipe::Mark first = pipe.last();
  RF_RETURN_IF_ERROR(
      SendUntil(pipe, Clock::now() + std::max<Clock::duration>(span * 2 / 3, warm_up)));
  const Pipe::Mark last = pipe.last();
  RF_RETURN_IF_ERROR(pipe.Flush());  // So that the next measurement has the link to itself.
  v1::Measurement measurement;
  measurement.set_delay_ms(ToSeconds(trip) * 1000 / 2);
  measurement.set_bandwidth_gbps(8.0 * (last.bytes - first.bytes) /
                                 std::max<int64_t>(last.nanoseconds - first.nanoseconds, 1));
  return measurement;
}

absl::Status ServeDrain(ServerStream& stream) {
  v1::Arrival arrival;
  while (stream.Read()) {
    arrival.set_nanoseconds(std::chrono::nanoseconds(Clock::now().time_since_epoch()).count());
    if (!stream.Write(ToFrame(arrival))) break;
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
