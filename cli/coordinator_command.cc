#include "base/log.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "net/rpc/fleet_channels.h"
#include "server/replication/view_store/coordinator.h"
#include "server/replication/view_store/coordinator_supervisor.h"
#include "server/startup.h"

namespace rowfleet {
namespace {

// Detects when the servers that a coordinator was started for have ended, have gone silent, or use
// other TLS settings than the coordinator.
class FleetWatch {
 public:
  FleetWatch(const FleetConfig& fleet, const StartupPlan& plan, const TlsOptions& files)
      : peers_(fleet, plan.credentials),
        tls_(plan.authenticator.tls),
        files_(WithEnvironment(files)) {
    greeting_.set_mutual_tls(plan.authenticator.mutual_tls);
  }

  // After kIsSilent or kHasOtherTls the stored views must be kept, for the next coordinator that
  // server 0 starts.
  enum Verdict { kLives, kHasEnded, kIsSilent, kHasOtherTls };

  Verdict Look() {
    bool all_gone = true;
    bool all_turned_away = true;
    for (const int server : peers_.All()) {
      const WaitLimit limit{After(std::chrono::seconds(1))};
      const absl::Status status =
          peers_.Ask({server}, methods::kDescribe, {greeting_}, limit)[0].status();
      // A silent server may only be paused or cut off. A server with another token belongs to a
      // later fleet.
      const bool is_gone = IsRefusal(status) || absl::IsUnauthenticated(status);
      all_gone &= is_gone;
      all_turned_away &=
          is_gone || IsDistrust(status) || IsHangUp(status) || absl::IsFailedPrecondition(status);
      if (!status.ok()) continue;
      if (server == 0 && FilesHaveChanged()) return kHasOtherTls;
      last_answer_ = Clock::now();
      break;
    }
    // A verdict needs two looks in a row, because during a rolling restart each server could be
    // down just when it is asked.
    if (std::exchange(all_were_gone_, all_gone) && all_gone) return kHasEnded;
    const bool differ = all_turned_away && !all_gone;
    if (std::exchange(differed_, differ) && differ) return kHasOtherTls;
    return Clock::now() - last_answer_ > std::chrono::hours(1) ? kIsSilent : kLives;
  }

 private:
  bool FilesHaveChanged() const {
    const std::shared_ptr<const Tls> now = Tls::Load(files_).value_or(nullptr);
    return now != nullptr &&
           (now->certificate != tls_->certificate || now->authorities != tls_->authorities);
  }

  FleetChannels peers_;
  const std::shared_ptr<const Tls> tls_;
  const TlsOptions files_;
  v1::Greeting greeting_;
  Time last_answer_ = Clock::now();
  bool all_were_gone_ = false;
  bool differed_ = false;
};

absl::StatusOr<Address> AddressOf(const CoordinatorFlags& flags) {
  int port = 0;
  if (flags.fleet.names_a_fleet()) {
    RF_ASSIGN_OR_RETURN(const FleetConfig fleet, flags.fleet.Fleet());
    RF_ASSIGN_OR_RETURN(Address usual, OwnCoordinatorAddress(fleet, ""));
    if (flags.bind.empty()) return usual;
    port = usual.port;
  }
  const absl::StatusOr<Address> address = Address::Parse(flags.bind, port);
  if (!flags.bind.empty() && (!address.ok() || address->port != 0))
    return Annotate(address, "--bind");
  return InvalidArgument("say where to listen, with --bind HOST:PORT or with --ip-config");
}

}  // namespace

absl::Status RunCoordinator(const CoordinatorFlags& flags) {
  const sigset_t signals = BlockStopSignals();
  RF_ASSIGN_OR_RETURN(const Address address, AddressOf(flags));
  ServerOptions access{
      .insecure = flags.insecure, .tls = flags.fleet.tls, .mutual_tls = flags.mutual_tls};
  RF_ASSIGN_OR_RETURN(access.token, flags.fleet.Token());
  RF_ASSIGN_OR_RETURN(const StartupPlan plan, PlanCoordinator(address, access));
  RF_ASSIGN_OR_RETURN(const std::string state,
                      flags.state.empty() ? DefaultStatePath(address) : flags.state);
  FleetConfig watched;
  for (const std::string& server : flags.ends_with) {
    RF_ASSIGN_OR_RETURN(watched.servers.emplace_back(),
                        Annotate(Address::Parse(server), "--ends-with"));
  }
  RF_ASSIGN_OR_RETURN(std::unique_ptr<RpcServer> coordinator,
                      StartCoordinator({plan.listen, plan.authenticator, Duration(0)}, state));
  LogInfo("the coordinator listens on ", plan.listen.front().ToString(), ", for ",
          plan.authenticator.Describe(), ", with its state in ", Quote(state));
  FleetWatch watch(watched, plan, access.tls);
  const timespec pause{.tv_nsec = 500'000'000};
  while (sigtimedwait(&signals, nullptr, &pause) < 0) {
    const FleetWatch::Verdict verdict = watched.servers.empty() ? FleetWatch::kLives : watch.Look();
    if (verdict == FleetWatch::kLives) continue;
    LogInfo("the coordinator ends, as its fleet has ",
            verdict == FleetWatch::kHasOtherTls ? "other TLS files" : "gone");
    if (verdict == FleetWatch::kHasEnded) RemoveCoordinatorState(state);
    break;
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
