#include "rowfleet/averager.h"

#include <algorithm>
#include <deque>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/system_memory.h"
#include "client/groups/state_provider.h"
#include "collective/round_signature.h"
#include "rowfleet/client.h"

namespace rowfleet {
namespace {

absl::Status CheckAveragerOptions(const std::string& key, const AveragerOptions& options) {
  constexpr int kMostDimensions = 32;
  RF_RETURN_IF_ERROR(CheckNodeOptions(options.node));
  if (options.dimensions < 1 || options.dimensions > kMostDimensions) {
    return InvalidArgument("dimensions is ", options.dimensions, ", outside [1, ", kMostDimensions,
                           "]");
  }
  if (options.window < Duration(0) || options.window > std::chrono::hours(24)) {
    return InvalidArgument("the window must be from 0 to a day");
  }
  if (options.strategy.kind == Strategy::Kind::kRing ||
      options.strategy.kind == Strategy::Kind::kTree) {
    return InvalidArgument("the strategy ", options.strategy.ToString(),
                           " takes no weights; use auto");
  }
  v1::MeetRequest sample;
  sample.set_name(key);
  sample.mutable_open()->set_target_size(options.target_size);
  sample.mutable_open()->set_min_size(options.min_size);
  sample.mutable_node()->set_label("sample");
  sample.mutable_node()->set_bandwidth(options.node.bandwidth);
  sample.mutable_node()->set_chunk_bytes(ClientOptions().chunk_bytes);
  return collective::CheckMeetRequest(sample);
}

// Returns a fingerprint that is equal for lists of the same shapes and dtypes. A bad call fails
// here, before the node has joined a group.
absl::StatusOr<uint64_t> LayoutOf(const std::vector<MutableTensorView>& views) {
  const PeerId peer = 0;
  const v1::Claim claim =
      collective::MakeCall({v1::Terms::KIND_ALL_REDUCE}, {&peer, 1}, 1, ReadOnly(views), views)
          .claim;
  if (!claim.complaint().empty()) return InvalidArgument(claim.complaint());
  for (size_t i = 0; i < views.size(); ++i) {
    if (IsFloating(views[i].dtype())) continue;
    return InvalidArgument("tensor ", i, " is ", NameOf(views[i].dtype()),
                           ", and must be floating point");
  }
  return collective::Fingerprint(claim.terms());
}

size_t BytesIn(const MutableTensorView& view) { return view.size() * SizeOf(view.dtype()); }

}  // namespace

// Joins a new group for each call, and runs one round in it. Thread-safe: calls run one at a time.
class Averager::Core final : public Dependent {
 public:
  Core(std::shared_ptr<ClientCore> client, std::string key, AveragerOptions options)
      : client_(std::move(client)), key_(std::move(key)), options_(std::move(options)) {}

  const std::string& key() const { return key_; }

  absl::StatusOr<Averaged> Average(const std::vector<MutableTensorView>& tensors,
                                   const AverageOptions& options) {
    MutexLock lock(mutex_);
    RF_ASSIGN_OR_RETURN(const uint64_t layout, LayoutOf(tensors));
    // The round writes to `spare_`, so the caller's tensors get all of the mean or none of it.
    RF_ASSIGN_OR_RETURN(const std::vector<MutableTensorView> outputs,
                        PrepareSpare(tensors, layout));
    Rendezvous rendezvous = MakeRendezvous(layout, options.timeout, options.timeout);
    v1::MeetRequest::Open& open = *rendezvous.request.mutable_open();
    open.set_target_size(options_.target_size);
    open.set_min_size(options_.min_size);
    open.set_window_ms(options_.window.count());
    // Moshpit regrouping: the members of a group have different positions, so their next cells
    // differ and they meet new partners.
    if (options_.dimensions > 1) open.set_cell(Cat(rounds_, ":", absl::StrJoin(positions_, ",")));
    rendezvous.request.mutable_node()->set_weight(options.weight);
    rendezvous.request.mutable_node()->set_payload(options.payload);
    RF_ASSIGN_OR_RETURN(collective::Communicator* const communicator, Join(std::move(rendezvous)));
    const collective::CallArgs args{v1::Terms::KIND_ALL_REDUCE, CollectiveOp::kMean,
                                    options_.strategy, options_.compression};
    RF_RETURN_IF_ERROR(RunSingleRound(*communicator, args, ReadOnly(tensors), outputs));

    Averaged averaged{communicator->group().proto().id(), {}, communicator->self(), 0};
    for (const v1::GroupNode& node : communicator->group().proto().nodes()) {
      averaged.members.push_back({node.label(), node.weight(), node.bandwidth(), node.payload()});
      averaged.rounds = std::max(averaged.rounds, node.rounds() + 1);
    }
    positions_.push_back(averaged.position);
    if (std::ssize(positions_) >= options_.dimensions) positions_.pop_front();
    CommitResult(tensors, averaged.rounds);
    return averaged;
  }

  absl::StatusOr<uint64_t> Fetch(const std::vector<MutableTensorView>& tensors, Duration wait) {
    MutexLock lock(mutex_);
    RF_ASSIGN_OR_RETURN(const uint64_t layout, LayoutOf(tensors));
    RF_ASSIGN_OR_RETURN(std::vector<MutableTensorView> outputs, PrepareSpare(tensors, layout));
    RF_ASSIGN_OR_RETURN(const int64_t rounds, Download(std::move(outputs), layout, wait));
    positions_.clear();
    CommitResult(tensors, rounds);
    return rounds_;
  }

  absl::Status Close() override {
    closed_.Set();
    MutexLock lock(mutex_);
    state_provider_.reset();
    communicators_.clear();
    return absl::OkStatus();
  }

 private:
  absl::Status CheckOpen() const {
    return closed_.IsSet() ? FailedPrecondition("the averager is closed") : absl::OkStatus();
  }

  absl::StatusOr<std::vector<MutableTensorView>> PrepareSpare(
      const std::vector<MutableTensorView>& tensors, uint64_t layout)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (spare_ == nullptr || spare_->layout != layout) {
      spare_.reset();
      size_t bytes = 0;
      for (const MutableTensorView& view : tensors) bytes += BytesIn(view);
      RF_RETURN_IF_ERROR(CheckSpareMemory(bytes));
      spare_ = std::make_shared<AveragedState>(AveragedState{{}, layout});
      for (const MutableTensorView& view : tensors) {
        spare_->tensors.push_back({view.dtype(), collective::ReadOnly(view).shape(),
                                   std::vector<std::byte>(BytesIn(view))});
      }
    }
    std::vector<MutableTensorView> views;
    for (ReceivedTensor& tensor : spare_->tensors) views.push_back(tensor.view());
    return views;
  }

  Rendezvous MakeRendezvous(uint64_t layout, Duration join_timeout, Duration round_timeout) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Rendezvous rendezvous{{},
                          options_.node,
                          join_timeout,
                          round_timeout,
                          [this](v1::MeetRequest& /*request*/, const std::string& /*waiting*/) {
                            return CheckOpen();
                          }};
    if (rendezvous.node.bandwidth == 0) rendezvous.node.bandwidth = learned_bandwidth_;
    rendezvous.request.set_name(key_);
    rendezvous.request.set_layout(layout);
    rendezvous.request.mutable_node()->set_rounds(rounds_);
    return rendezvous;
  }

  absl::StatusOr<collective::Communicator*> Join(Rendezvous rendezvous)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    RF_RETURN_IF_ERROR(CheckOpen());
    // A fixed port is needed again, so the previous communicator must release it first. Otherwise
    // that communicator can finish leaving in the background.
    if (HasFixedPort() && !communicators_.empty()) {
      RF_RETURN_IF_ERROR(AwaitCommunicator(*communicators_.back(), communicators_.back()->left()));
    }
    std::erase_if(communicators_,
                  [](const auto& communicator) { return communicator->left().IsSet(); });
    RF_ASSIGN_OR_RETURN(std::unique_ptr<collective::Communicator> communicator,
                        Meet(*client_, std::move(rendezvous)));
    return communicators_.emplace_back(std::move(communicator)).get();
  }

  bool HasFixedPort() const {
    const auto has_port = [](const std::string& text) {
      return !text.empty() && Address::Parse(text, 0).value_or(Address()).port != 0;
    };
    return has_port(options_.node.bind) || has_port(options_.node.advertise);
  }

  // Runs the group's only round, starts leaving the group, and updates the learned bandwidth.
  absl::Status RunSingleRound(collective::Communicator& communicator,
                              const collective::CallArgs& args, std::vector<TensorView> inputs,
                              std::vector<MutableTensorView> outputs)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    absl::Status status = RunRound(communicator, args, std::move(inputs), std::move(outputs));
    communicator.Finish();
    if (const std::optional<double> measured = communicator.measured_bandwidth()) {
      learned_bandwidth_ =
          learned_bandwidth_ == 0 ? *measured : (learned_bandwidth_ + *measured) / 2;
    }
    return status;
  }

  absl::StatusOr<int64_t> Download(std::vector<MutableTensorView> outputs, uint64_t layout,
                                   Duration wait) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    int64_t rounds = 0;
    outputs.emplace_back(&rounds, DType::kInt64, Shape{1});
    // If the provider goes away during the transfer, try again: there may be another.
    constexpr int kLeastTries = 3;
    const Time deadline = After(wait);
    for (int tries = 1;; ++tries) {
      Rendezvous rendezvous = MakeRendezvous(layout, wait, client_->options().barrier_timeout);
      rendezvous.request.set_transfer(v1::MeetRequest::TRANSFER_FETCH);
      rendezvous.request.set_owner(id_);
      RF_ASSIGN_OR_RETURN(collective::Communicator* const communicator,
                          Join(std::move(rendezvous)));
      absl::Status status =
          RunSingleRound(*communicator, {.kind = v1::Terms::KIND_BROADCAST, .root = 0},
                         ReadOnly(outputs), outputs);
      if (status.ok()) return rounds;
      if (!absl::IsAborted(status) || (tries >= kLeastTries && Clock::now() >= deadline))
        return status;
    }
  }

  // Copies the result from `spare_` to `tensors` and, if sharing is on, offers it to latecomers.
  void CommitResult(const std::vector<MutableTensorView>& tensors, uint64_t rounds)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (size_t i = 0; i < tensors.size(); ++i)
      std::ranges::copy(spare_->tensors[i].bytes, tensors[i].data());
    rounds_ = rounds;
    spare_->rounds = static_cast<int64_t>(rounds);
    if (state_provider_) {
      spare_ = state_provider_->Replace(std::move(spare_));
    } else if (options_.share) {
      // A fixed port is reserved for the averaging rounds, so the provider then dials its
      // latecomers instead of listening.
      const NodeOptions dialler{.listen = false, .silence_timeout = options_.node.silence_timeout};
      state_provider_.emplace(*client_, key_, id_, HasFixedPort() ? dialler : options_.node,
                              std::move(spare_));
    }
  }

  const std::shared_ptr<ClientCore> client_;
  const std::string key_;
  const AveragerOptions options_;
  const uint64_t id_ = RandomId();
  Event closed_;

  Mutex mutex_;  // Held for the whole of a call.
  uint64_t rounds_ ABSL_GUARDED_BY(mutex_) = 0;
  // This node's positions in its last `dimensions - 1` groups, which choose its next cell.
  std::deque<int> positions_ ABSL_GUARDED_BY(mutex_);
  double learned_bandwidth_ ABSL_GUARDED_BY(mutex_) = 0;
  std::shared_ptr<AveragedState> spare_ ABSL_GUARDED_BY(mutex_);  // The next round's output.
  std::vector<std::unique_ptr<collective::Communicator>> communicators_ ABSL_GUARDED_BY(mutex_);
  std::optional<StateProvider> state_provider_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<Averager> Client::MakeAverager(const std::string& key,
                                              const AveragerOptions& options) const {
  RF_RETURN_IF_ERROR(Annotate(CheckAveragerOptions(key, options), "the averager ", Quote(key)));
  RF_RETURN_IF_ERROR(core_->session().CheckLive());
  const auto averager = std::make_shared<Averager::Core>(core_, key, options);
  core_->AddDependent(averager);
  return Averager(averager);
}

absl::StatusOr<Averaged> Averager::Average(const MutableTensorList& tensors,
                                           const AverageOptions& options) const {
  return Annotate(core_->Average(tensors.views, options), "average ", Quote(core_->key()));
}

absl::StatusOr<uint64_t> Averager::Fetch(const MutableTensorList& tensors, Duration wait) const {
  return Annotate(core_->Fetch(tensors.views, wait), "fetch ", Quote(core_->key()));
}

void Averager::Close() const { core_->Close().IgnoreError(); }

}  // namespace rowfleet
