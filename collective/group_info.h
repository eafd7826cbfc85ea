#pragma once

#include <span>
#include <string>
#include <vector>

#include "collective/protocol.h"
#include "rowfleet/collective.h"

namespace rowfleet::collective {

// The name in the self-signed TLS certificate of every node that listens.
inline constexpr const char* kNodeCertificateName = "member";

// Formats peers for a message, as in "peer 3" or "peers 10, 11". A long list is truncated.
std::string NamePeers(std::span<const PeerId> peers);

// Checks one node's request to join a group, without regard to the other nodes' requests.
absl::Status CheckMeetRequest(const v1::MeetRequest& request);

// A group's nodes, with their peers and addresses. It wraps v1::Lineup, the message that the
// controller sends to every node when the group forms, so a node has the same index everywhere.
// Immutable.
class GroupInfo {
 public:
  explicit GroupInfo(v1::Lineup proto);

  const v1::Lineup& proto() const { return proto_; }
  int size() const { return proto_.nodes_size(); }
  const v1::GroupNode& node(int index) const { return proto_.nodes(index); }
  const std::vector<PeerId>& peers() const { return peers_; }  // Of all nodes, ascending.
  std::span<const PeerId> PeersOf(int index) const {
    return {node(index).peers().data(), static_cast<size_t>(node(index).peers_size())};
  }
  // The largest chunk that every node accepts.
  size_t chunk_bytes() const { return chunk_bytes_; }

  // These return a node's index, or kNoNode if no node matches.
  int NodeOf(PeerId peer) const;
  int NodeWithTicket(uint64_t ticket) const;

  // The hub is the node that coordinates every round: the first that listens, or the only node.
  // kNoNode if there is no hub, in which case a server coordinates.
  int hub() const { return hub_; }

  bool Listens(int index) const { return !node(index).address().empty(); }
  bool CanLink(int a, int b) const { return Listens(a) || Listens(b); }
  // Whether `from` opens the link to `to`. If both listen, the higher index dials.
  bool Dials(int from, int to) const { return Listens(to) && (!Listens(from) || from > to); }
  bool Contributes(int index) const { return !proto_.weighted() || node(index).weight() > 0; }

  // Formats nodes for a message, as in "peers 10, 11 (pid 71 on node3)".
  std::string Name(int index) const;
  std::string Names(std::span<const int> indices) const;

 private:
  v1::Lineup proto_;
  std::vector<PeerId> peers_;
  size_t chunk_bytes_;
  int hub_ = kNoNode;
};

}  // namespace rowfleet::collective
