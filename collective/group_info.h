#pragma once

#include <span>
#include <string>
#include <vector>

#include "collective/protocol.h"
#include "rowfleet/collective.h"

namespace rowfleet::collective {

// The name in the certificate of a node that listens.
inline constexpr const char* kNodeCertificateName = "member";

// As in "peer 3" or "peers 10, 11". A long list is cut.
std::string NamePeers(std::span<const PeerId> peers);

// Whether the request could be part of any lineup.
absl::Status CheckMeetRequest(const v1::MeetRequest& request);

// Who is in a group. Nodes are known by their index, which is the same for all of them.
class GroupInfo {
 public:
  explicit GroupInfo(v1::Lineup proto);

  const v1::Lineup& proto() const { return proto_; }
  int size() const { return proto_.nodes_size(); }
  const v1::GroupNode& node(int index) const { return proto_.nodes(index); }
  const std::vector<PeerId>& peers() const { return peers_; }  // Rising.
  std::span<const PeerId> PeersOf(int index) const {
    return {node(index).peers().data(), static_cast<size_t>(node(index).peers_size())};
  }
  size_t chunk_bytes() const { return chunk_bytes_; }

  // kNoNode if there is none.
  int NodeOf(PeerId peer) const;
  int NodeWithTicket(uint64_t ticket) const;

  // The node that judges every round: the first that listens, or the only one. kNoNode if the
  // fleet has to.
  int hub() const { return hub_; }

  bool Listens(int index) const { return !node(index).address().empty(); }
  bool CanLink(int a, int b) const { return Listens(a) || Listens(b); }
  bool Dials(int from, int to) const { return Listens(to) && (!Listens(from) || from > to); }
  bool Contributes(int index) const { return !proto_.weighted() || node(index).weight() > 0; }

  // As in "peers 10, 11 (pid 71 on node3)".
  std::string Name(int index) const;
  std::string Names(std::span<const int> indices) const;

 private:
  v1::Lineup proto_;
  std::vector<PeerId> peers_;
  size_t chunk_bytes_;
  int hub_ = kNoNode;
};

}  // namespace rowfleet::collective
