#pragma once

#include <span>

#include "net/discovery/primary_resolver.h"
#include "net/rpc/fleet_channels.h"
#include "rowfleet/policy.h"
#include "rowfleet/v1/rows.pb.h"

namespace rowfleet {

// Lets a server read small rows from all partitions, as a stock client would. An index needs that
// for the times of its neighbours, and for the weights of the edges that leave it. Used by one
// thread.
class FleetReader {
 public:
  // `stopping` must outlive this object.
  FleetReader(const FleetConfig& fleet, const Credentials& credentials, Generation generation,
              const Event& stopping)
      : resolver_(fleet, credentials),
        channels_(fleet, credentials),
        generation_(generation),
        stopping_(stopping) {
    resolver_.Follow(generation);
  }

  // The rows must fit in one reply of 4 MiB. It waits for a failover.
  absl::Status Read(TableId table, const Policy& policy, size_t row_bytes,
                    std::span<const int64_t> ids, std::byte* out);

 private:
  absl::StatusOr<std::string> AskPrimary(int partition, const v1::RowsRequest& request);

  PrimaryResolver resolver_;
  FleetChannels channels_;
  const Generation generation_;
  const Event& stopping_;
};

}  // namespace rowfleet
