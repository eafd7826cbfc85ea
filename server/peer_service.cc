#include "server/peer_service.h"

namespace rowfleet {

absl::Status ServeLink(Node& node, ServerStream& stream) {
  std::shared_ptr<Copy> copy;
  const auto expected = [&] {
    const Node::Place here = node.place();
    copy = here.copy;
    return copy != nullptr && copy->log() != nullptr ? here.seal : Seal();
  };
  std::weak_ptr<Copy> heard_by;
  replication::Member sender;
  absl::StatusOr<std::optional<replication::Message>> message;
  while ((message = ReadMessage(stream, expected)).ok() && *message) {
    sender = (*message)->from;
    heard_by = copy;
    std::exchange(copy, nullptr)->log()->Receive(*std::exchange(*message, std::nullopt));
  }
  if (const std::shared_ptr<Copy> last = heard_by.lock()) last->log()->OnDisconnected(sender);
  return message.status();
}

absl::Status ServeStage(Node& node, const v1::Change& change) {
  const Node::Place here = node.place();
  if (Generation{change.generation()} != here.seal.generation || here.copy == nullptr) {
    if (node.server().options.fleet.copies > 1) return Unavailable("it has restarted");
    return DataLoss("it has restarted, and lost its rows");
  }
  if (change.key() != here.seal.key) return FailedPrecondition("only the leader stages changes");
  const WaitLimit limit = node.Limit(kLongestChange);
  RF_ASSIGN_OR_RETURN(const Term term, here.copy->AwaitLease(limit));
  return here.copy->Stage(term, change, limit);
}

absl::StatusOr<std::vector<v1::Checksums>> ServeVerify(Node& node,
                                                       const v1::VerifyRequest& request) {
  constexpr int kRangesInPart = 4096;
  RF_RETURN_IF_ERROR(node.CheckServes(Generation{request.generation()}));
  const std::shared_ptr<Copy> copy = node.place().copy;
  if (copy == nullptr) return Unavailable("it has no copy");
  if (!request.collect()) {
    const WaitLimit limit = node.Limit(kLongestChange);
    RF_ASSIGN_OR_RETURN(const Term term, copy->AwaitLease(limit));
    RF_RETURN_IF_ERROR(copy->Sum(term, request.run(), limit));
  }
  // A backup that is further behind than this has been removed.
  RF_ASSIGN_OR_RETURN(
      const v1::Checksums sums,
      copy->state().sums().Await(request.run(), node.Limit(replication::Options().lag)));
  std::vector<v1::Checksums> parts(sums.ranges_size() / kRangesInPart + 1);
  for (int i = 0; i < sums.ranges_size(); ++i)
    *parts[i / kRangesInPart].add_ranges() = sums.ranges(i);
  return parts;
}

}  // namespace rowfleet
