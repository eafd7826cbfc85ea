// The RPC paths, limits and rules that a group's nodes and the servers share, beyond the messages.
#pragma once

#include "net/wire/protocol.h"
#include "rowfleet/v1/collective.pb.h"
#include "rowfleet/v1/groups.pb.h"

namespace rowfleet::collective {

inline constexpr Method<v1::MeetRequest, v1::MeetReply> kMeet{"/rowfleet.v1.Groups/Meet"};
inline constexpr Method<v1::CheckGroupRequest, v1::CheckGroupReply> kCheckGroup{
    "/rowfleet.v1.Groups/CheckGroup"};
inline constexpr const char* kTalkPath = "/rowfleet.v1.Collective/Talk";
inline constexpr const char* kAggregatePath = "/rowfleet.v1.Collective/Aggregate";

// These limits keep the description of a group (v1::Lineup) within one message.
inline constexpr int kMaxNodes = 2048;
inline constexpr int kMaxPeersPerNode = 256;
inline constexpr size_t kMaxPayloadBytes = 4096;

inline constexpr Duration kLongestMeetPoll = std::chrono::seconds(10);

// Whether `node` sends an input for one chunk of a server's work, and whether it gets the result.
inline bool Sends(const v1::Work& work, int chunk, int node) {
  if (work.chunks(chunk).has_source()) return work.chunks(chunk).source() == node;
  return work.weights().empty() || work.weights(node) > 0;
}

inline bool Gets(const v1::Work& work, int chunk, int node) {
  const v1::Work::Chunk& one = work.chunks(chunk);
  return one.has_sink() ? one.sink() == node : !one.has_source() || one.source() != node;
}

// Stands for "no node" where a node's index is expected.
inline constexpr int kNoNode = -1;

}  // namespace rowfleet::collective
