#include "server/control/controller_host.h"

#include "base/log.h"
#include "server/control/controller.h"

namespace rowfleet {

void ControllerHost::Start() {
  if (manager_.server().partition() != 0) return;
  if (manager_.server().options.server_id == 0) {
    bootstrapper_.emplace(manager_, fleet_,
                          [this](const absl::Status& status) { SetBootstrapStatus(status); });
  }
  thread_.emplace([this] { return Step(); });
}

Duration ControllerHost::Step() {
  constexpr Duration kPeriod(50);
  ServerContext& server = manager_.server();
  if (server.shutdown.requested().IsSet()) return kLongestWait;
  std::shared_ptr<Controller> controller;
  {
    MutexLock lock(mutex_);
    if (controller_ != nullptr && !controller_->IsOver()) return 10 * kPeriod;
    controller.swap(controller_);
  }
  controller.reset();
  if (bootstrapper_ && !HoldsCopy(manager_.Info())) {
    bootstrapper_->Try();
    // Servers that are started together find each other at once; a long wait costs little.
    const auto age = std::chrono::ceil<Duration>(Clock::now() - started_);
    if (!HoldsCopy(manager_.Info())) return std::clamp(age / 10, Duration(10), Duration(500));
  }
  if (HoldsCopy(manager_.Info())) SetBootstrapStatus(absl::OkStatus());
  const absl::StatusOr<PrimaryLease> lease = manager_.AwaitPrimaryLease(manager_.Limit(kPeriod));
  if (!lease.ok()) return kPeriod;
  controller = Controller::TakeOver({server, fleet_, *lease}, manager_.Info()).value_or(nullptr);
  if (controller != nullptr) {
    // Server 0 may have died before it could say that the fleet is open.
    v1::Directive open = controller->publisher().decisions().directive();
    open.clear_version();
    manager_.Direct(open);
  }
  MutexLock lock(mutex_);
  controller_ = controller;
  return controller == nullptr ? kPeriod / 5 : kPeriod;
}

void ControllerHost::SetBootstrapStatus(const absl::Status& status) {
  {
    MutexLock lock(mutex_);
    bootstrap_status_ = status;
  }
  // Servers never start at quite the same moment, so a short wait is not logged.
  if (Clock::now() - started_ < std::chrono::seconds(2) || status.ok() ||
      manager_.server().shutdown.requested().IsSet()) {
    return;
  }
  if (std::exchange(logged_error_, MessageOf(status)) != status.message()) {
    LogWarning("waiting for the fleet: ", status.message());
  }
}

absl::StatusOr<std::shared_ptr<Controller>> ControllerHost::Find(Generation generation) const {
  const absl::Status served =
      generation == Generation::kNone ? absl::OkStatus() : manager_.CheckServes(generation);
  if (absl::IsDataLoss(served)) return served;
  {
    MutexLock lock(mutex_);
    if (absl::IsDataLoss(bootstrap_status_)) return bootstrap_status_;
    RF_RETURN_IF_ERROR(served);
    if (controller_ != nullptr && !controller_->IsOver()) return controller_;
  }
  if (manager_.Info().state() != v1::ServerInfo::STATE_STARTING) {
    return Unavailable("server ", manager_.server().options.server_id, " is not the controller");
  }
  MutexLock lock(mutex_);
  return Unavailable("the fleet is starting", bootstrap_status_.ok() ? "" : ", and waits for ",
                     bootstrap_status_.message());
}

}  // namespace rowfleet
