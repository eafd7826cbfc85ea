#include "server/rpc/barrier_service.h"

#include "server/control/controller.h"

namespace rowfleet {
namespace {

// Answers each request of a stream in turn. A unary call is a stream that ends after one.
class BarrierCall final : public Reactor {
 public:
  BarrierCall(ServerStream& stream, const ControllerHost& controller_host)
      : stream_(stream), controller_host_(controller_host) {}

  absl::StatusOr<Await> React() override {
    if (!wait_) {
      if (!stream_.readable()) return Await::Request();
      v1::BarrierRequest request;
      RF_ASSIGN_OR_RETURN(const bool has_request, ReadNext(stream_, request));
      if (!has_request) return Await::End();
      RF_ASSIGN_OR_RETURN(controller_, controller_host_.Find(Generation{request.generation()}));
      wait_.emplace(std::move(request));
    }
    if (replicated_ == nullptr) {
      reply_ = controller_->sessions().Barrier(*wait_, stream_.waker());
      if (reply_.ok() && !reply_->has_value()) return Await::Wake(wait_->deadline);
      replicated_ = controller_->sessions().Replicate();
    }
    const std::optional<absl::Status> replicated = replicated_->Poll(stream_.waker());
    if (!replicated) return Await::Wake();
    RF_RETURN_IF_ERROR(*replicated);
    RF_RETURN_IF_ERROR(reply_.status());
    WriteParts(stream_, **reply_);
    wait_.reset();
    replicated_.reset();
    controller_.reset();
    return Await::Request();
  }

 private:
  ServerStream& stream_;
  const ControllerHost& controller_host_;

  // These are for the request that is being answered.
  std::shared_ptr<Controller> controller_;
  std::optional<Sessions::BarrierWait> wait_;
  absl::StatusOr<std::optional<v1::BarrierReply>> reply_;
  CommitFuturePtr replicated_;
};

}  // namespace

void AddBarrierRoutes(Routes& routes, const ControllerHost& controller_host) {
  routes[methods::kBarrier.path] = routes[methods::kBarriers.path] =
      Route::To<BarrierCall>(WorkKind::kShort, controller_host);
}

}  // namespace rowfleet
