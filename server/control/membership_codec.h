// The controller's record of clients and jobs as the messages of state.proto. Partition 0's log
// carries them, so that the next controller starts from them.
#pragma once

#include "rowfleet/v1/state.pb.h"
#include "server/control/membership.h"

namespace rowfleet {

JoinRequest FromProto(const v1::Join& join);

struct MembershipCodec {
  static v1::MembersImage Encode(const Membership& membership);

  // Every client starts as if it was last heard at `cut`. The end of the last controller says
  // nothing about a client, which may be paused and unable to reconnect. So only those that the
  // last controller saw lose their connection count as having lost it, also at `cut`.
  static Membership Decode(const v1::MembersImage& image, Time cut);

 private:
  static v1::JobImage Encode(const Job& job);
  static Job Decode(const v1::JobImage& image);
};

}  // namespace rowfleet
