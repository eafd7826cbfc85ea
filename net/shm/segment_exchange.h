// Handing a segment from a server to a client on the same host, over a Unix socket. The socket is
// abstract and named after the server's incarnation, so there is no file to find or to clean up.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "net/shm/segment.h"

namespace rowfleet {

class SegmentServer {
 public:
  // Null if there is no such segment to serve.
  using Finder = std::function<std::shared_ptr<Segment>(const SegmentId&)>;

  struct Guard {
    std::string token;  // Callers must have it, unless it is empty.
    // Admit only this user and root, in place of checking a certificate.
    bool own_user_only = false;
  };

  static absl::StatusOr<std::unique_ptr<SegmentServer>> Start(Incarnation server, Guard guard,
                                                              Finder find);
  ~SegmentServer();

 private:
  SegmentServer(UniqueFd listener, UniqueFd stop, Guard guard, Finder find);

  void Run();
  void Answer(const UniqueFd& connection);

  const UniqueFd listener_;
  const UniqueFd stop_;
  const Guard guard_;
  const Finder find_;
  std::thread thread_;
};

// Fails at once if the server is on another host, and within a second if it is stalled.
absl::StatusOr<std::shared_ptr<const Segment>> FetchSegment(
    const SegmentId& id, std::optional<size_t> bytes, const std::string& token,
    Segment::Writer writer = Segment::Writer::kServer);

}  // namespace rowfleet
