#include "net/services/health.h"

#include <thread>

#include "base/status.h"
#include "net/rpc/typed_call.h"
#include "rowfleet/standard/health.pb.h"

namespace rowfleet {
namespace {

using Verdict = standard::HealthCheckResponse;

absl::StatusOr<std::string> ReadCheck(ServerStream& stream) {
  standard::HealthCheckRequest request;
  const std::optional<InFrame> frame = stream.Read();
  if (frame) RF_RETURN_IF_ERROR(MergePieces(frame->pieces, request));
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

}  // namespace

void AddHealthRoutes(Routes& routes, const std::function<bool()>& is_in_sync) {
  routes[kHealthCheckPath] = [=](ServerStream& stream) {
    RF_ASSIGN_OR_RETURN(const std::string check, ReadCheck(stream));
    const Verdict verdict = RunHealthCheck(check, is_in_sync);
    if (verdict.status() == Verdict::SERVICE_UNKNOWN) {
      return NotFound("the checks are ", Quote(kAliveCheck), " and ", Quote(kInSyncCheck));
    }
    WriteParts(stream, verdict);
    return absl::OkStatus();
  };
  routes["/grpc.health.v1.Health/Watch"] = [=](ServerStream& stream) {
    RF_ASSIGN_OR_RETURN(const std::string check, ReadCheck(stream));
    for (Verdict told; !stream.cancelled(); std::this_thread::sleep_for(kLimitCheckPeriod)) {
      const Verdict now = RunHealthCheck(check, is_in_sync);
      if (now.status() != told.status()) WriteParts(stream, told = now);
    }
    return absl::OkStatus();
  };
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
