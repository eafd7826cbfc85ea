#include "net/services/health.h"

#include "base/status.h"
#include "net/rpc/typed_call.h"
#include "rowfleet/standard/health.pb.h"

namespace rowfleet {
namespace {

using Verdict = standard::HealthCheckResponse;

absl::StatusOr<std::string> ReadCheck(ServerStream& stream) {
  standard::HealthCheckRequest request;
  RF_RETURN_IF_ERROR(ReadNext(stream, request).status());
  return request.service();
}

Verdict RunHealthCheck(const std::string& check, const std::function<bool()>& is_in_sync) {
  Verdict verdict;
  if (check == kInSyncCheck) {
    verdict.set_status(is_in_sync() ? Verdict::SERVING : Verdict::NOT_SERVING);
  } else {
    const bool is_known = check.empty() || check == kAliveCheck;
    verdict.set_status(is_known ? Verdict::SERVING : Verdict::SERVICE_UNKNOWN);
  }
  return verdict;
}

// Serves Check, which answers once, or Watch, which reports every change.
class HealthCall final : public Reactor {
 public:
  HealthCall(ServerStream& stream, const std::function<bool()>& is_in_sync, bool watches)
      : stream_(stream), is_in_sync_(is_in_sync), watches_(watches) {}

  absl::StatusOr<Await> React() override {
    if (!check_) {
      RF_ASSIGN_OR_RETURN(check_, ReadCheck(stream_));
    }
    const Verdict now = RunHealthCheck(*check_, is_in_sync_);
    if (!watches_ && now.status() == Verdict::SERVICE_UNKNOWN) {
      return NotFound("the checks are ", Quote(kAliveCheck), " and ", Quote(kInSyncCheck));
    }
    if (now.status() != told_.status()) WriteParts(stream_, told_ = now);
    return watches_ ? Await::Wake(After(kLimitCheckPeriod)) : Await::End();
  }

 private:
  ServerStream& stream_;
  const std::function<bool()>& is_in_sync_;
  const bool watches_;
  std::optional<std::string> check_;
  Verdict told_;
};

}  // namespace

void AddHealthRoutes(Routes& routes, const std::function<bool()>& is_in_sync) {
  for (const bool watches : {false, true}) {
    routes[watches ? "/grpc.health.v1.Health/Watch" : kHealthCheckPath] = {
        WorkKind::kShort, [is_in_sync, watches](ServerStream& stream) {
          return std::make_unique<HealthCall>(stream, is_in_sync, watches);
        }};
  }
}

absl::Status CheckHealth(const Address& address, const Credentials& credentials,
                         const std::string& check, Time deadline) {
  constexpr Method<standard::HealthCheckRequest, Verdict> kCheck{kHealthCheckPath};
  Poller poller;
  Channel channel(poller, address, credentials);
  standard::HealthCheckRequest request;
  request.set_service(check);
  RF_ASSIGN_OR_RETURN(const Verdict verdict, Invoke(channel, kCheck, {request}, {deadline}));
  if (verdict.status() == Verdict::SERVING) return absl::OkStatus();
  return FailedPrecondition("it is not ", check);
}

}  // namespace rowfleet
