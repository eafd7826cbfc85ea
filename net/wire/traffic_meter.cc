#include "net/wire/traffic_meter.h"

#include <algorithm>

namespace rowfleet {
namespace {

void AddLatencies(v1::Traffic& total, int bucket, uint64_t calls) {
  while (bucket >= total.latencies_size()) total.add_latencies(0);
  total.set_latencies(bucket, total.latencies(bucket) + calls);
  total.set_calls(total.calls() + calls);
}

}  // namespace

void CountCall(v1::Traffic& total, Time began, uint64_t rows, uint64_t bytes) {
  const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
  const auto bucket = std::ranges::lower_bound(kLatencyBounds, seconds) - kLatencyBounds.begin();
  AddLatencies(total, static_cast<int>(bucket), 1);
  total.set_rows(total.rows() + rows);
  total.set_bytes(total.bytes() + bytes);
  total.set_seconds(total.seconds() + seconds);
}

void AddTraffic(v1::Traffic& total, const v1::Traffic& more) {
  // `more` may come from a client, so its values are bounded here.
  for (int i = 0; i < more.latencies_size() && i <= std::ssize(kLatencyBounds); ++i) {
    AddLatencies(total, i, more.latencies(i));
  }
  if (more.seconds() > 0 && more.seconds() < 1e9)
    total.set_seconds(total.seconds() + more.seconds());
  total.set_rows(total.rows() + more.rows());
  total.set_bytes(total.bytes() + more.bytes());
  total.set_errors(total.errors() + more.errors());
}

}  // namespace rowfleet
