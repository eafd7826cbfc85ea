#include "collective/group_info.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "net/wire/rows_codec.h"
#include "rowfleet/fleet_config.h"

namespace rowfleet::collective {
namespace {

constexpr size_t kMostNamed = 8;

std::string AndMore(size_t count) {
  return count > kMostNamed ? Cat(" and ", count - kMostNamed, " more") : "";
}

absl::Status CheckNode(const v1::GroupNode& node) {
  for (const auto& [name, value] :
       {std::pair("bandwidth", node.bandwidth()), {"weight", node.weight()}}) {
    if (value >= 0 && std::isfinite(value)) continue;
    return InvalidArgument("the ", name, " is ", value, ", and must be finite and not negative");
  }
  if (node.payload().size() > kMaxPayloadBytes) {
    return InvalidArgument("the payload has ", node.payload().size(), " bytes, over ",
                           kMaxPayloadBytes);
  }
  if (node.certificate().size() > 4096) return InvalidArgument("the certificate is too long");
  if (node.chunk_bytes() < kMinChunkBytes) return InvalidArgument("the chunk size is too small");
  RF_RETURN_IF_ERROR(CheckName("node's label", node.label()));
  return node.address().empty() ? absl::OkStatus() : Address::Parse(node.address()).status();
}

absl::Status CheckPeers(const v1::GroupNode& node) {
  const auto& peers = node.peers();
  if (peers.empty() || peers.size() > kMaxPeersPerNode) {
    return InvalidArgument("a node has 1 to ", kMaxPeersPerNode, " peers, and this has ",
                           peers.size());
  }
  if (peers[0] < 0) return InvalidArgument("peer ", peers[0], " is negative");
  // A repeated peer id passes here, so that the matchmaker can report it to every node.
  return std::ranges::is_sorted(peers) ? absl::OkStatus() : InvalidArgument("the peers must rise");
}

}  // namespace

absl::Status CheckMeetRequest(const v1::MeetRequest& request) {
  RF_RETURN_IF_ERROR(CheckName("group's name", request.name()));
  RF_RETURN_IF_ERROR(CheckNode(request.node()));
  if (request.has_fixed()) {
    const int nodes = request.fixed().nodes();
    if (nodes >= 1 && nodes <= kMaxNodes) return CheckPeers(request.node());
    return InvalidArgument("a group has 1 to ", kMaxNodes, " nodes, and not ", nodes);
  }
  if (!request.node().peers().empty()) return InvalidArgument("only a fixed group takes peer ids");
  if (request.has_open()) {
    const v1::MeetRequest::Open& open = request.open();
    if (open.min_size() >= 1 && open.min_size() <= open.target_size() &&
        open.target_size() <= kMaxNodes) {
      return absl::OkStatus();
    }
    return InvalidArgument("min_size is ", open.min_size(), " and target_size is ",
                           open.target_size(), "; they must rise from 1 to at most ", kMaxNodes);
  }
  if (request.transfer() != v1::MeetRequest::TRANSFER_UNSPECIFIED) return absl::OkStatus();
  return InvalidArgument("the request has no kind of group");
}

std::string NamePeers(std::span<const PeerId> peers) {
  return Cat(peers.size() == 1 ? "peer " : "peers ",
             absl::StrJoin(peers.first(std::min(peers.size(), kMostNamed)), ", "),
             AndMore(peers.size()));
}

GroupInfo::GroupInfo(v1::Lineup proto) : proto_(std::move(proto)), chunk_bytes_(kMaxChunkBytes) {
  for (int index = size() - 1; index >= 0; --index) {
    peers_.insert(peers_.end(), node(index).peers().begin(), node(index).peers().end());
    chunk_bytes_ = std::min<size_t>(chunk_bytes_, node(index).chunk_bytes());
    if (Listens(index) || size() == 1) hub_ = index;
  }
  std::ranges::sort(peers_);
}

int GroupInfo::NodeOf(PeerId peer) const {
  for (int index = 0; index < size(); ++index) {
    if (std::ranges::binary_search(node(index).peers(), peer)) return index;
  }
  return kNoNode;
}

int GroupInfo::NodeWithTicket(uint64_t ticket) const {
  for (int index = 0; index < size(); ++index) {
    if (node(index).ticket() == ticket) return index;
  }
  return kNoNode;
}

std::string GroupInfo::Name(int index) const {
  return Cat(NamePeers(PeersOf(index)), " (", node(index).label(), ")");
}

std::string GroupInfo::Names(std::span<const int> indices) const {
  std::vector<std::string> names;
  for (const int index : indices) {
    if (index >= 0 && index < size() && names.size() < kMostNamed) names.push_back(Name(index));
  }
  return Cat(absl::StrJoin(names, ", "), AndMore(indices.size()));
}

}  // namespace rowfleet::collective
