#include "server/leadership.h"

#include "base/log.h"
#include "server/leader.h"

namespace rowfleet {

void Leadership::Start() {
  if (node_.server().partition() != 0) return;
  if (node_.server().options.server_id == 0) {
    founder_.emplace(node_, fleet_,
                     [this](const absl::Status& obstacle) { SetObstacle(obstacle); });
  }
  thread_.emplace([this] { return Step(); });
}

Duration Leadership::Step() {
  constexpr Duration kPeriod(50);
  Equipment& server = node_.server();
  if (server.lifetime.ended().IsSet()) return kLongestWait;
  std::shared_ptr<Leader> leader;
  {
    MutexLock lock(mutex_);
    if (leader_ != nullptr && !leader_->IsOver()) return 10 * kPeriod;
    leader.swap(leader_);
  }
  leader.reset();
  if (founder_ && !HoldsCopy(node_.Info())) {
    founder_->Try();
    // Servers that are started together find each other at once; a long wait costs little.
    const auto age = std::chrono::ceil<Duration>(Clock::now() - started_);
    if (!HoldsCopy(node_.Info())) return std::clamp(age / 10, Duration(10), Duration(500));
  }
  if (HoldsCopy(node_.Info())) SetObstacle(absl::OkStatus());
  const absl::StatusOr<Tenure> tenure = node_.AwaitTenure(node_.Limit(kPeriod));
  if (!tenure.ok()) return kPeriod;
  leader = Leader::TakeOver({server, fleet_, *tenure}, node_.Info()).value_or(nullptr);
  if (leader != nullptr) {
    // The founder may have died before it could say that the fleet is open.
    v1::Directive open = leader->director().decisions().directive();
    open.clear_version();
    node_.Direct(open);
  }
  MutexLock lock(mutex_);
  leader_ = leader;
  return leader == nullptr ? kPeriod / 5 : kPeriod;
}

void Leadership::SetObstacle(const absl::Status& obstacle) {
  {
    MutexLock lock(mutex_);
    obstacle_ = obstacle;
  }
  // Servers never start at quite the same moment, and that is no news.
  if (Clock::now() - started_ < std::chrono::seconds(2) || obstacle.ok() ||
      node_.server().lifetime.ended().IsSet()) {
    return;
  }
  if (std::exchange(logged_obstacle_, MessageOf(obstacle)) != obstacle.message()) {
    LogWarning("waiting for the fleet: ", obstacle.message());
  }
}

absl::StatusOr<std::shared_ptr<Leader>> Leadership::Find(Generation generation) const {
  const absl::Status served =
      generation == Generation::kNone ? absl::OkStatus() : node_.CheckServes(generation);
  if (absl::IsDataLoss(served)) return served;
  {
    MutexLock lock(mutex_);
    if (absl::IsDataLoss(obstacle_)) return obstacle_;
    RF_RETURN_IF_ERROR(served);
    if (leader_ != nullptr && !leader_->IsOver()) return leader_;
  }
  if (node_.Info().state() != v1::ServerInfo::STATE_STARTING) {
    return Unavailable("server ", node_.server().options.server_id, " does not lead the fleet");
  }
  MutexLock lock(mutex_);
  return Unavailable("the fleet is starting", obstacle_.ok() ? "" : ", and waits for ",
                     obstacle_.message());
}

}  // namespace rowfleet
