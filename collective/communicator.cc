#include "collective/communicator.h"

#include <algorithm>

#include "base/float_mode.h"
#include "base/log.h"
#include "collective/bandwidth_estimator.h"
#include "collective/round_coordinator.h"
#include "collective/round_signature.h"

namespace rowfleet::collective {

// The event loop of the communicator's thread. After construction only that thread touches a
// Worker, so the only lock is the communicator's.
class Communicator::Worker {
 public:
  Worker(Communicator& communicator, std::unique_ptr<Listener> listener, const FleetAccess& fleet)
      : communicator_(communicator),
        options_(communicator.options_),
        listener_(std::move(listener)),
        own_poller_(listener_ ? nullptr : std::make_unique<Poller>()),
        mesh_(communicator.group_, communicator.self_, poller(), listener_.get(), fleet.credentials,
              options_.same_host),
        servers_(fleet, poller()),
        context_{communicator.group_, communicator.self_, mesh_, servers_, reducer_, staging_},
        coordinator_(communicator.group_.hub() == kNoNode
                         ? MakeServerRoundCoordinator(context_, options_.expects_immediate_round
                                                                    ? options_.silence_timeout
                                                                    : kLongestWait)
                         : MakeHubRoundCoordinator(context_, options_.silence_timeout)) {}

  Poller& poller() { return listener_ ? listener_->poller() : *own_poller_; }

  void Run() {
    absl::Status fault;
    try {
      fault = RunEventLoop();
    } catch (const std::bad_alloc&) {
      fault = ResourceExhausted(context_.group.Name(context_.self), " is out of memory");
    }
    FailAllCalls(fault.ok() ? FailedPrecondition("this node has left the group") : fault);
    Leave(fault);
  }

 private:
  static constexpr Duration kTick{50};

  struct ActiveRound {
    CallMatcher::RoundCalls round_calls;
    Time since;
    Time next_log = since + std::chrono::seconds(10);
    std::unique_ptr<Round> round = nullptr;
    absl::Status rejection = {};  // If an error, the round is skipped and its calls get this.
    bool has_verdict = false;
    std::optional<BandwidthEstimator> estimator = {};
    size_t bytes_before = 0;
  };

  absl::Status RunEventLoop() {
    while (true) {
      const Time now = Clock::now();
      if (now - std::exchange(last_iteration_, now) > std::chrono::seconds(2)) awake_since_ = now;
      RF_ASSIGN_OR_RETURN(const bool goes_on, StartRoundIfReady(now));
      if (!goes_on) return absl::OkStatus();
      RF_RETURN_IF_ERROR(coordinator_->Advance(now));
      RF_ASSIGN_OR_RETURN(const bool moved, current_ ? Advance(*current_, now) : false);
      AdvanceLingering(now);
      if (!moved) RF_RETURN_IF_ERROR(CheckProgress(now));
      mesh_.Write();
      if (current_ && IsOver(*current_)) {
        CompleteRound();
      } else {
        Poll(moved ? Duration(0) : IsIdle() ? std::chrono::seconds(1) : kTick);
      }
    }
  }

  bool IsIdle() const { return !current_ && lingering_.empty() && coordinator_->IsSettled(); }

  void Poll(Duration wait) {
    for (Time deadline = After(wait); poller().Poll(deadline);) deadline = {};
  }

  // Starts the next round if none is running and all of this node's peers have called. Returns
  // false when the node should leave the group.
  absl::StatusOr<bool> StartRoundIfReady(Time now) {
    std::optional<CallMatcher::RoundCalls> round_calls;
    {
      MutexLock lock(communicator_.mutex_);
      RF_RETURN_IF_ERROR(communicator_.fault_);
      if (current_) return true;
      round_calls = communicator_.matcher_.TakeReady();
      if (const CallMatcher::RoundCalls* partial =
              round_calls ? nullptr : communicator_.matcher_.front();
          partial != nullptr && now - std::max(partial->since, last_end_) > options_.timeout) {
        return StillWaiting(options_.timeout, NamePeers(communicator_.matcher_.Missing()));
      }
      if (!round_calls) return !communicator_.finishing_;
    }
    ActiveRound& current = current_.emplace(ActiveRound{*std::move(round_calls), now});
    v1::Claims claims;
    claims.set_round(rounds_);
    for (const CollectiveCall& call : current.round_calls.calls) *claims.add_claims() = call.claim;
    // Data is sent along with the claims, so that waiting for the verdict costs no round trip.
    if (const v1::Terms* signature = LocalSignature(claims))
      RF_RETURN_IF_ERROR(Start(current, *signature));
    coordinator_->Submit(std::move(claims));
    return true;
  }

  absl::Status Start(ActiveRound& current, const v1::Terms& signature) {
    absl::StatusOr<std::unique_ptr<Round>> round =
        Round::Start(context_, rounds_, signature, current.round_calls.calls);
    if (absl::IsInvalidArgument(round.status())) {
      current.rejection = round.status();
      return absl::OkStatus();
    }
    RF_ASSIGN_OR_RETURN(current.round, WithNodeName(std::move(round)));
    current.estimator.emplace(current.round->bytes());
    current.bytes_before = mesh_.BytesRead();
    return absl::OkStatus();
  }

  // Adds this node's name to an error, because the other nodes get the error too. INVALID_ARGUMENT
  // becomes INTERNAL, since callers take that code to mean that the group goes on.
  template <typename T>
  absl::StatusOr<T> WithNodeName(absl::StatusOr<T> result) const {
    if (result.ok()) return result;
    const absl::Status status = Annotate(result.status(), context_.group.Name(context_.self));
    return absl::IsInvalidArgument(status) ? Internal(status.message()) : status;
  }

  absl::Status ApplyVerdict(ActiveRound& current, const v1::Verdict& verdict) {
    current.has_verdict = true;
    lingering_.clear();  // A verdict shows that every node has completed the previous round.
    if (!verdict.error().empty()) {
      current.rejection = InvalidArgument(verdict.error());
      current.round.reset();
      mesh_.DropRoundsBefore(rounds_ + 1);
    }
    if (current.round != nullptr || !current.rejection.ok()) return absl::OkStatus();
    RF_RETURN_IF_ERROR(CheckSignature(verdict.terms(), std::ssize(context_.group.peers())));
    return Start(current, verdict.terms());
  }

  absl::StatusOr<bool> Advance(ActiveRound& current, Time now) {
    if (const std::optional<v1::Verdict> verdict = coordinator_->TakeVerdict()) {
      RF_RETURN_IF_ERROR(ApplyVerdict(current, *verdict));
    }
    if (current.round == nullptr) return false;
    current.estimator->Record(now, mesh_.BytesRead() - current.bytes_before);
    return WithNodeName(current.round->Advance(current.has_verdict, now));
  }

  void AdvanceLingering(Time now) {
    lingering_.remove_if([now](AggregateStream& stream) {
      return !stream.Advance(now).ok() || stream.is_settled();
    });
  }

  absl::Status CheckProgress(Time now) {
    if (IsIdle() || (current_ && IsOver(*current_))) return absl::OkStatus();
    WaitState wait{rounds_, current_ ? current_->since : last_end_, awake_since_};
    const auto add_streams = [&](const std::list<AggregateStream>& streams) {
      for (const AggregateStream& stream : streams) {
        std::vector<int>& nodes = stream.HasAll() ? wait.stragglers : wait.at_servers;
        nodes.insert(nodes.end(), stream.waiting_for().begin(), stream.waiting_for().end());
      }
    };
    add_streams(lingering_);
    if (!current_) return coordinator_->CheckProgress(wait, now);
    wait.is_in_round = true;
    wait.has_verdict = current_->has_verdict;
    wait.has_timed_out = now - wait.since > options_.timeout;
    wait.on_links = mesh_.Unflushed();
    if (Round* round = current_->round.get()) {
      wait.on_links.insert(wait.on_links.end(), round->awaited().begin(), round->awaited().end());
      add_streams(round->streams());
    }
    if (now >= current_->next_log) {
      current_->next_log = now + std::chrono::minutes(1);
      LogInfo(options_.name, " is waiting for ", coordinator_->NameMissing(wait));
    }
    return coordinator_->CheckProgress(wait, now);
  }

  // The process may exit as soon as its call completes, so a round is over only when everything
  // that the other nodes need has left this process.
  bool IsOver(const ActiveRound& current) const {
    return current.has_verdict && (current.round == nullptr || current.round->IsDone()) &&
           mesh_.Unflushed().empty();
  }

  void CompleteRound() {
    const ActiveRound current = *std::exchange(current_, std::nullopt);
    if (current.round != nullptr) {
      current.round->Commit();
      lingering_.splice(lingering_.end(), current.round->streams());
      MutexLock lock(communicator_.mutex_);
      if (current.estimator->peak()) communicator_.bandwidth_ = current.estimator->peak();
    }
    mesh_.DropRoundsBefore(++rounds_);
    last_end_ = Clock::now();
    current.round_calls.Complete(current.rejection);
  }

  // Fails the running call, the queued calls and all future calls with `status`.
  void FailAllCalls(const absl::Status& status) {
    std::deque<CallMatcher::RoundCalls> pending;
    {
      MutexLock lock(communicator_.mutex_);
      communicator_.fault_ = status;
      pending = communicator_.matcher_.TakeAll();
    }
    if (current_) pending.push_front(std::move(current_->round_calls));
    current_.reset();
    mesh_.Reclaim();
    for (const CallMatcher::RoundCalls& round_calls : pending) round_calls.Complete(status);
  }

  // Unless the group has failed, first waits until the other nodes need nothing more from this
  // node's server streams. Then sends the farewell.
  void Leave(absl::Status fault) {
    const Time settled_by = After(std::chrono::seconds(10));
    while (fault.ok() && Clock::now() < settled_by && !communicator_.abandoned_.IsSet()) {
      const Time now = Clock::now();
      fault = coordinator_->Advance(now);
      AdvanceLingering(now);
      if (IsIdle()) break;
      fault.Update(CheckProgress(now));
      mesh_.Write();
      Poll(kTick);
    }
    lingering_.clear();
    mesh_.DropRoundsBefore(UINT64_MAX);
    v1::Farewell farewell;
    farewell.set_node(context_.self);
    farewell.set_rounds(rounds_);
    farewell.set_code(fault.raw_code());
    farewell.set_message(MessageOf(fault));
    // Cancelling an RPC drops what the other end has yet to read, so wait for that end to hang up.
    for (const Time since = Clock::now(); !coordinator_->Leave(farewell);) {
      const bool hurries = !fault.ok() || communicator_.abandoned_.IsSet();
      if (Clock::now() - since > std::chrono::seconds(hurries ? 1 : 10)) return;
      mesh_.Write();
      Poll(kTick);
    }
  }

  Communicator& communicator_;
  const Options& options_;
  const std::unique_ptr<Listener> listener_;
  const std::unique_ptr<Poller> own_poller_;  // Null if the listener provides the poller.
  Mesh mesh_;
  ServerChannels servers_;
  ThreadPool pool_{1};
  const std::unique_ptr<Device> cpu_ = MakeCpuDevice(pool_);
  ChunkReducer reducer_{*cpu_};
  Buffer staging_;
  const NodeContext context_;
  const std::unique_ptr<RoundCoordinator> coordinator_;

  uint64_t rounds_ = 0;  // How many rounds are over, which is also the next round's number.
  std::optional<ActiveRound> current_;
  std::list<AggregateStream> lingering_;  // Streams of a completed round that are not yet settled.
  Time last_iteration_ = Clock::now();
  Time awake_since_ = last_iteration_;
  Time last_end_ = last_iteration_;
};

Communicator::Communicator(GroupInfo group, int self, std::unique_ptr<Listener> listener,
                           const FleetAccess& fleet, Options options)
    : group_(std::move(group)),
      self_(self),
      options_(std::move(options)),
      matcher_(group_.PeersOf(self)) {
  auto worker = std::make_unique<Worker>(*this, std::move(listener), fleet);
  poller_ = &worker->poller();
  thread_ = std::thread([this, worker = std::move(worker)]() mutable {
    const DefaultFloatMode float_mode;
    worker->Run();
    {
      MutexLock lock(mutex_);
      poller_ = nullptr;
    }
    worker.reset();
    left_.Set();
  });
}

Communicator::~Communicator() {
  bool finishing = false;
  {
    MutexLock lock(mutex_);
    finishing = finishing_;
  }
  if (!finishing) Abandon("has dropped the group");
  thread_.join();
}

void Communicator::Wake() {
  if (poller_ != nullptr) poller_->Wake();
}

void Communicator::Post(CollectiveCall call, DoneCallback done) {
  absl::Status fault;
  {
    MutexLock lock(mutex_);
    fault = fault_;
    if (fault.ok()) {
      matcher_.Add(std::move(call), std::move(done), Clock::now());
      Wake();
      return;
    }
  }
  done(fault);
}

void Communicator::Finish() {
  MutexLock lock(mutex_);
  finishing_ = true;
  Wake();
}

void Communicator::Abandon(std::string_view why) {
  abandoned_.Set();
  MutexLock lock(mutex_);
  fault_.Update(Aborted(group_.Name(self_), " ", why));
  Wake();
}

std::optional<double> Communicator::measured_bandwidth() const {
  MutexLock lock(mutex_);
  return bandwidth_;
}

}  // namespace rowfleet::collective
