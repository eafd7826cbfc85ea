// Joining a group: a client asks the controller to match it with other nodes, and gets a
// Communicator for the group that forms. Group, Averager and StateProvider are built on these
// functions, which any thread may call. collective/communicator.h defines node, peer and round.
#pragma once

#include <functional>
#include <memory>

#include "client/api/client_core.h"
#include "collective/communicator.h"
#include "rowfleet/group.h"

namespace rowfleet {

// Which group to join, and how.
struct Rendezvous {
  // Meet() fills in the fields that follow from the client and from `node`.
  v1::MeetRequest request;
  NodeOptions node;
  Duration join_timeout;  // How long to wait for the group to form.
  Duration round_timeout;

  // Called every few seconds while Meet() waits, with a description of who is waiting. It may
  // update the request. An error ends the wait.
  std::function<absl::Status(v1::MeetRequest& request, const std::string& waiting)> between_polls =
      nullptr;
};

absl::Status CheckNodeOptions(const NodeOptions& node);

// Blocks until the group has formed. If none forms in time, fails with DEADLINE_EXCEEDED, or for a
// transfer with NOT_FOUND. `client` must outlive the communicator.
absl::StatusOr<std::unique_ptr<collective::Communicator>> Meet(ClientCore& client,
                                                               Rendezvous rendezvous);

// Waits for an event that `communicator` will set. If this thread is interrupted, the communicator
// abandons its group, so that it is done with the caller's memory when this returns CANCELLED.
absl::Status AwaitCommunicator(collective::Communicator& communicator, const Event& event);

// These make one call for all of the node's peers. PostRound() returns at once, and RunRound()
// waits for the round to end.
void PostRound(collective::Communicator& communicator, const collective::CallArgs& args,
               std::vector<TensorView> inputs, std::vector<MutableTensorView> outputs,
               collective::DoneCallback done);
absl::Status RunRound(collective::Communicator& communicator, const collective::CallArgs& args,
                      std::vector<TensorView> inputs, std::vector<MutableTensorView> outputs);

std::vector<TensorView> ReadOnly(const std::vector<MutableTensorView>& views);

}  // namespace rowfleet
