#include "client/groups/donor.h"

#include "base/interrupt.h"
#include "base/status.h"

namespace rowfleet {

Donor::Donor(ClientCore& client, std::string key, NodeOptions node, std::shared_ptr<Mean> first)
    : client_(client),
      key_(std::move(key)),
      node_(std::move(node)),
      mean_(std::move(first)),
      thread_([this] {
        const Interruptible scope([this] { return stopped_.IsSet(); });
        // A latecomer that fails is told so itself, and may ask again.
        while (
            !stopped_.WaitUntil(After(ServeOne().ok() ? Duration(0) : std::chrono::seconds(1)))) {
        }
      }) {}

std::shared_ptr<Mean> Donor::Stop() {
  stopped_.Set();
  if (thread_.joinable()) thread_.join();
  MutexLock lock(mutex_);
  return mean_;
}

std::shared_ptr<Mean> Donor::Replace(std::shared_ptr<Mean> mean) {
  MutexLock lock(mutex_);
  mean_.swap(mean);
  return mean.get() == being_sent_ ? nullptr : std::move(mean);
}

void Donor::Describe(v1::MeetRequest& request) {
  MutexLock lock(mutex_);
  request.set_layout(mean_->layout);
  request.mutable_node()->set_rounds(mean_->rounds);
}

absl::Status Donor::ServeOne() {
  Rendezvous rendezvous{{},
                        node_,
                        kLongestWait,
                        client_.options().barrier_timeout,
                        [this](v1::MeetRequest& request, const std::string& /*waiting*/) {
                          Describe(request);
                          return absl::OkStatus();
                        }};
  rendezvous.request.set_name(key_);
  rendezvous.request.set_transfer(v1::MeetRequest::TRANSFER_OFFER);
  Describe(rendezvous.request);
  RF_ASSIGN_OR_RETURN(const std::unique_ptr<collective::Member> member,
                      Meet(client_, std::move(rendezvous)));
  std::shared_ptr<Mean> mean;
  {
    MutexLock lock(mutex_);
    mean = mean_;
    being_sent_ = mean.get();
  }
  std::vector<MutableTensorView> views;
  for (ReceivedTensor& tensor : mean->tensors) views.push_back(tensor.view());
  views.emplace_back(&mean->rounds, DType::kInt64, Shape{1});
  absl::Status status =
      RunRound(*member, {.kind = v1::Terms::KIND_BROADCAST, .root = 0}, ReadOnly(views), views);
  member->Finish();
  MutexLock lock(mutex_);
  being_sent_ = nullptr;
  return status;
}

}  // namespace rowfleet
