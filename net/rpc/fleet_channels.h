#pragma once

#include <numeric>
#include <string>
#include <vector>

#include "net/rpc/typed_call.h"

namespace rowfleet {

// Channels to all servers of a fleet, for the same call on several at once. Used by one thread at a
// time.
class FleetChannels {
 public:
  FleetChannels(const FleetConfig& fleet, const Credentials& credentials) {
    for (const Address& address : fleet.servers)
      channels_.emplace_back(poller_, address, credentials);
  }

  // A result for each of `servers`. An error starts with the server's name, and is UNAVAILABLE if
  // there was no answer.
  template <typename Request, typename Reply>
  std::vector<absl::StatusOr<Reply>> Ask(const std::vector<int>& servers,
                                         Method<Request, Reply> method,
                                         const std::vector<Request>& parts,
                                         const WaitLimit& limit) {
    std::vector<Channel*> asked(servers.size());
    for (size_t i = 0; i < servers.size(); ++i) asked[i] = &channels_[servers[i]];
    auto results = InvokeAll(asked, method, parts, limit);
    for (size_t i = 0; i < results.size(); ++i) {
      absl::Status status = results[i].status();
      if (status.ok()) continue;
      if (IsOutage(status) || absl::IsDeadlineExceeded(status))
        status = Unavailable(status.message());
      results[i] = Annotate(status, "server ", servers[i], " at ", asked[i]->address().ToString());
    }
    return results;
  }

  std::vector<int> All() const {
    std::vector<int> servers(channels_.size());
    std::iota(servers.begin(), servers.end(), 0);
    return servers;
  }

 private:
  Poller poller_;
  std::vector<Channel> channels_;
};

}  // namespace rowfleet
