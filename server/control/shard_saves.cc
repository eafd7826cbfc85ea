#include "server/control/shard_saves.h"

namespace rowfleet {

ShardSaves::ShardSaves(const ControllerContext& context, ClusterStatePublisher& publisher,
                       v1::SaveShardRequest request)
    : request_(std::move(request)) {
  const std::vector<int> servers = publisher.Primaries();
  limit_ = publisher.WhilePrimaries(servers, kLongestChange);
  for (const int server : servers) {
    Save& save = saves_.emplace_back(
        server, Channel(poller_, context.fleet.servers[server], context.server.credentials));
    save.call.emplace(save.channel, methods::kSaveSnapshot.path, parts_, save.reply);
  }
}

absl::Status ShardSaves::Await(const std::function<bool(const v1::SavedShard&)>& enough) {
  while (true) {
    bool is_done = true;
    for (Save& save : saves_) {
      if (!save.call) continue;
      if (!save.call->Advance()) {
        is_done &= enough(save.reply);
        continue;
      }
      absl::Status status = save.call->Result(absl::OkStatus());
      save.call.reset();
      if (status.ok()) continue;
      if (absl::IsUnimplemented(status) && !std::exchange(save.is_first_release, true)) {
        save.call.emplace(save.channel, methods::kSaveShard.path, parts_, save.reply);
        is_done = false;
        continue;
      }
      if (IsOutage(status) || absl::IsDeadlineExceeded(status))
        status = Unavailable(status.message());
      return Annotate(status, "server ", save.server, " at ", save.channel.address().ToString());
    }
    if (is_done) return absl::OkStatus();
    if (poller_.Poll(After(kLimitCheckPeriod))) continue;
    const absl::Status status = limit_.Check();
    if (!status.ok()) return Unavailable(status.message());
  }
}

absl::Status ShardSaves::AwaitSnapshots() {
  return Await([](const v1::SavedShard& reply) { return reply.snapshot_taken(); });
}

absl::StatusOr<std::vector<v1::SavedShard>> ShardSaves::AwaitFiles() {
  RF_RETURN_IF_ERROR(Await([](const v1::SavedShard& /*reply*/) { return false; }));
  std::vector<v1::SavedShard> shards;
  shards.reserve(saves_.size());
  for (Save& save : saves_) shards.push_back(std::move(save.reply));
  return shards;
}

}  // namespace rowfleet
