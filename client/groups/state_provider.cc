#include "client/groups/state_provider.h"

#include "base/interrupt.h"
#include "base/status.h"

namespace rowfleet {

StateProvider::StateProvider(ClientCore& client, std::string key, uint64_t owner, NodeOptions node,
                             std::shared_ptr<AveragedState> first)
    : client_(client),
      key_(std::move(key)),
      owner_(owner),
      node_(std::move(node)),
      state_(std::move(first)),
      thread_([this] {
        const Interruptible scope([this] { return stopped_.IsSet(); });
        // Errors are dropped here: the latecomer gets its own error, and may ask again.
        while (
            !stopped_.WaitUntil(After(ServeOne().ok() ? Duration(0) : std::chrono::seconds(1)))) {
        }
      }) {}

StateProvider::~StateProvider() {
  stopped_.Set();
  thread_.join();
  for (const auto& communicator : communicators_)
    communicator->Abandon("no longer offers its mean");
  communicators_.clear();
}

std::shared_ptr<AveragedState> StateProvider::Replace(std::shared_ptr<AveragedState> state) {
  MutexLock lock(mutex_);
  state_.swap(state);
  return being_sent_.contains(state.get()) ? nullptr : std::move(state);
}

void StateProvider::Describe(v1::MeetRequest& request) {
  MutexLock lock(mutex_);
  request.set_layout(state_->layout);
  request.mutable_node()->set_rounds(state_->rounds);
}

void StateProvider::DropFinished() {
  std::erase_if(communicators_,
                [](const auto& communicator) { return communicator->left().IsSet(); });
}

absl::Status StateProvider::ServeOne() {
  DropFinished();
  Rendezvous rendezvous{{},
                        node_,
                        kLongestWait,
                        client_.options().barrier_timeout,
                        [this](v1::MeetRequest& request, const std::string& /*waiting*/) {
                          DropFinished();
                          Describe(request);
                          return absl::OkStatus();
                        }};
  rendezvous.request.set_name(key_);
  rendezvous.request.set_transfer(v1::MeetRequest::TRANSFER_OFFER);
  rendezvous.request.set_owner(owner_);
  Describe(rendezvous.request);
  RF_ASSIGN_OR_RETURN(std::unique_ptr<collective::Communicator> communicator,
                      Meet(client_, std::move(rendezvous)));
  std::shared_ptr<AveragedState> state;
  {
    MutexLock lock(mutex_);
    state = state_;
    being_sent_.insert(state.get());
  }
  std::vector<MutableTensorView> views;
  for (ReceivedTensor& tensor : state->tensors) views.push_back(tensor.view());
  views.emplace_back(&state->rounds, DType::kInt64, Shape{1});
  PostRound(*communicator, {.kind = v1::Terms::KIND_BROADCAST, .root = 0}, ReadOnly(views), views,
            [this, state](const absl::Status& /*status*/) {
              MutexLock lock(mutex_);
              being_sent_.erase(being_sent_.find(state.get()));
            });
  communicators_.emplace_back(std::move(communicator))->Finish();
  return absl::OkStatus();
}

}  // namespace rowfleet
