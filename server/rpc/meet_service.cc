#include "server/rpc/meet_service.h"

#include "server/control/controller.h"

namespace rowfleet {
namespace {

class MeetCall final : public RequestReactor<v1::MeetRequest> {
 public:
  MeetCall(ServerStream& stream, const ControllerHost& controller_host)
      : RequestReactor(stream), controller_host_(controller_host) {}

  ~MeetCall() override {
    if (visit_) controller_->rendezvous().Depart(*visit_);
  }

 private:
  absl::StatusOr<Await> Serve(ServerStream& stream, const v1::MeetRequest& request) override {
    constexpr Duration kControllerCheckPeriod(250);
    if (!visit_) {
      RF_ASSIGN_OR_RETURN(controller_, controller_host_.Find(Generation{request.generation()}));
      RF_ASSIGN_OR_RETURN(const GroupRendezvous::Visit visit,
                          controller_->rendezvous().Arrive(request, controller_->LineupTemplate()));
      visit_.emplace(visit);
    }
    if (const auto reply = controller_->rendezvous().Poll(*visit_, stream.waker())) {
      RF_RETURN_IF_ERROR(reply->status());
      WriteParts(stream, **reply);
      return Await::End();
    }
    if (controller_->IsOver()) return Unavailable("the server is stopping, or has been replaced");
    return Await::Wake(
        std::min({visit_->deadline, visit_->window_ends, After(kControllerCheckPeriod)}));
  }

  const ControllerHost& controller_host_;
  std::shared_ptr<Controller> controller_;
  std::optional<GroupRendezvous::Visit> visit_;
};

}  // namespace

void AddMeetRoute(Routes& routes, const ControllerHost& controller_host) {
  routes[collective::kMeet.path] = Route::To<MeetCall>(WorkKind::kControl, controller_host);
}

}  // namespace rowfleet
