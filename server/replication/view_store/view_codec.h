// Between the messages of replication.proto and the protocol's own types.
#pragma once

#include "net/wire/protocol.h"
#include "rowfleet/v1/replication.pb.h"
#include "server/replication/protocol/view.h"

namespace rowfleet {

namespace methods {

inline constexpr Method<v1::ViewRequest, v1::View> kAccessView{"/rowfleet.v1.Coordinator/Access"};

}  // namespace methods

inline v1::Member ToProto(const replication::ReplicaId& member) {
  v1::Member proto;
  proto.set_server_id(member.server);
  proto.set_incarnation(Raw(member.incarnation));
  proto.set_attempt(member.attempt);
  return proto;
}

inline replication::ReplicaId FromProto(const v1::Member& proto) {
  return {proto.server_id(), Incarnation{proto.incarnation()}, proto.attempt()};
}

inline v1::View ToProto(const replication::View& view) {
  v1::View proto;
  proto.set_epoch(view.epoch);
  proto.set_reign(view.term);
  *proto.mutable_primary() = ToProto(view.primary);
  for (const replication::ReplicaId& member : view.members) *proto.add_members() = ToProto(member);
  return proto;
}

inline replication::View FromProto(const v1::View& proto) {
  replication::View view{proto.epoch(), proto.reign(), FromProto(proto.primary())};
  for (const v1::Member& member : proto.members()) view.members.push_back(FromProto(member));
  return view;
}

}  // namespace rowfleet
