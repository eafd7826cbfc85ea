// From a client to a member of a group.
#pragma once

#include <functional>
#include <memory>

#include "client/api/client_core.h"
#include "collective/communicator.h"
#include "rowfleet/group.h"

namespace rowfleet {

struct Rendezvous {
  // All but what the client and `node` tell.
  v1::MeetRequest request;
  NodeOptions node;
  Duration join_timeout;  // For the group to form.
  Duration round_timeout;

  // Called every few seconds while it waits, with who else is there. An error ends the wait.
  std::function<absl::Status(v1::MeetRequest& request, const std::string& waiting)> between_polls =
      nullptr;
};

absl::Status CheckNodeOptions(const NodeOptions& node);

// DEADLINE_EXCEEDED if no group has formed in time, or for a transfer NOT_FOUND. `client` outlives
// the member.
absl::StatusOr<std::unique_ptr<collective::Communicator>> Meet(ClientCore& client,
                                                               Rendezvous rendezvous);

// Waits for an event that `communicator` will set. If this thread is interrupted, the member
// abandons its group, so that it is done with the caller's memory when this returns CANCELLED.
absl::Status AwaitCommunicator(collective::Communicator& communicator, const Event& event);

// One call for the whole node. The second waits for its end.
void PostRound(collective::Communicator& communicator, const collective::CallArgs& args,
               std::vector<TensorView> inputs, std::vector<MutableTensorView> outputs,
               collective::DoneCallback done);
absl::Status RunRound(collective::Communicator& communicator, const collective::CallArgs& args,
                      std::vector<TensorView> inputs, std::vector<MutableTensorView> outputs);

std::vector<TensorView> ReadOnly(const std::vector<MutableTensorView>& views);

}  // namespace rowfleet
