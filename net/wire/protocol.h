// What both ends of the wire agree on, beside the messages.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "base/time.h"
#include "net/wire/session_protocol.h"
#include "rowfleet/v1/control.pb.h"
#include "rowfleet/v1/fleet.pb.h"
#include "rowfleet/v1/monitor.pb.h"
#include "rowfleet/v1/peer.pb.h"

namespace rowfleet {

inline constexpr uint32_t kProtocolVersion = 1;

// Creating a table takes as long as its memory does. Keepalive finds a dead peer much sooner.
inline constexpr Duration kLongestChange = std::chrono::hours(1);

inline constexpr Duration kDirectiveTimeout = std::chrono::seconds(3);

template <typename RequestMessage, typename ReplyMessage>
struct Method {
  const char* path;
};

namespace methods {

inline constexpr Method<v1::Greeting, v1::ServerInfo> kDescribe{"/rowfleet.v1.Fleet/Describe"};
inline constexpr Method<v1::ReadingsRequest, v1::Readings> kRead{"/rowfleet.v1.Monitor/Read"};

inline constexpr Method<v1::SessionRequest, v1::SessionReply> kSession{
    "/rowfleet.v1.Control/Session"};
inline constexpr Method<v1::BarrierRequest, v1::BarrierReply> kBarrier{
    "/rowfleet.v1.Control/Barrier"};
inline constexpr Method<v1::BarrierRequest, v1::BarrierReply> kBarriers{
    "/rowfleet.v1.Control/Barriers"};
inline constexpr Method<v1::CheckRoleRequest, v1::CheckRoleReply> kCheckRole{
    "/rowfleet.v1.Control/CheckRole"};
inline constexpr Method<v1::DescribeJobRequest, v1::JobInfo> kDescribeJob{
    "/rowfleet.v1.Control/DescribeJob"};
inline constexpr Method<v1::ListTablesRequest, v1::TableList> kListTables{
    "/rowfleet.v1.Control/ListTables"};
inline constexpr Method<v1::GetPolicyRequest, v1::Policy> kGetPolicy{
    "/rowfleet.v1.Control/GetPolicy"};
inline constexpr Method<v1::ChangeRequest, v1::ChangeReply> kChangeCatalogue{
    "/rowfleet.v1.Control/ChangeCatalogue"};
inline constexpr Method<v1::ListCheckpointsRequest, v1::CheckpointList> kListCheckpoints{
    "/rowfleet.v1.Control/ListCheckpoints"};

inline constexpr Method<v1::Directive, v1::ServerInfo> kDirect{"/rowfleet.v1.Peer/Direct"};
inline constexpr Method<v1::Change, v1::StageReply> kStage{"/rowfleet.v1.Peer/Stage"};
inline constexpr Method<v1::VerifyRequest, v1::Checksums> kVerify{"/rowfleet.v1.Peer/Verify"};
inline constexpr Method<v1::SaveShardRequest, v1::SavedShard> kSaveShard{
    "/rowfleet.v1.Peer/SaveShard"};
inline constexpr Method<v1::SaveShardRequest, v1::SavedShard> kSaveSnapshot{
    "/rowfleet.v1.Peer/SaveSnapshot"};
inline constexpr Method<v1::ShareGraphRequest, v1::GraphPiece> kShareGraph{
    "/rowfleet.v1.Peer/ShareGraph"};

}  // namespace methods
}  // namespace rowfleet
