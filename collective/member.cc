#include "collective/member.h"

#include <algorithm>

#include "base/log.h"
#include "collective/gauge.h"
#include "collective/referee.h"
#include "collective/terms.h"

namespace rowfleet::collective {

class Member::Worker {
 public:
  Worker(Member& member, std::unique_ptr<Listener> listener, const FleetAccess& fleet)
      : member_(member),
        options_(member.options_),
        listener_(std::move(listener)),
        own_poller_(listener_ ? nullptr : std::make_unique<Poller>()),
        mesh_(member.lineup_, member.self_, poller(), listener_.get(), fleet.credentials,
              options_.same_host),
        fleet_(fleet, poller()),
        station_{member.lineup_, member.self_, mesh_, fleet_, folder_, stage_},
        referee_(member.lineup_.hub() == kNoNode
                     ? MakeFleetReferee(
                           station_, options_.is_prompt ? options_.silence_timeout : kLongestWait)
                     : MakeHubReferee(station_, options_.silence_timeout)) {}

  Poller& poller() { return listener_ ? listener_->poller() : *own_poller_; }

  void Run() {
    absl::Status fault;
    try {
      fault = Work();
    } catch (const std::bad_alloc&) {
      fault = ResourceExhausted(station_.lineup.Name(station_.self), " is out of memory");
    }
    Dismiss(fault.ok() ? FailedPrecondition("this node has left the group") : fault);
    Leave(fault);
  }

 private:
  static constexpr Duration kTick{50};

  struct Current {
    Agenda::Entry entry;
    Time since;
    Time next_log = since + std::chrono::seconds(10);
    std::unique_ptr<Round> round = nullptr;
    absl::Status refusal = {};  // The round is not to be run.
    bool has_verdict = false;
    std::optional<Gauge> gauge = {};
    size_t bytes_before = 0;
  };

  absl::Status Work() {
    while (true) {
      const Time now = Clock::now();
      if (now - std::exchange(last_turn_, now) > std::chrono::seconds(2)) awake_since_ = now;
      RF_ASSIGN_OR_RETURN(const bool goes_on, TakeOrders(now));
      if (!goes_on) return absl::OkStatus();
      RF_RETURN_IF_ERROR(referee_->Advance(now));
      RF_ASSIGN_OR_RETURN(const bool moved, current_ ? Advance(*current_, now) : false);
      AdvanceLingering(now);
      if (!moved) RF_RETURN_IF_ERROR(Watch(now));
      mesh_.Write();
      if (current_ && IsOver(*current_)) {
        End();
      } else {
        Poll(moved ? Duration(0) : IsIdle() ? std::chrono::seconds(1) : kTick);
      }
    }
  }

  bool IsIdle() const { return !current_ && lingering_.empty() && referee_->IsSettled(); }

  void Poll(Duration wait) {
    for (Time deadline = After(wait); poller().Poll(deadline);) deadline = {};
  }

  // False when it is time to leave.
  absl::StatusOr<bool> TakeOrders(Time now) {
    std::optional<Agenda::Entry> entry;
    {
      MutexLock lock(member_.mutex_);
      RF_RETURN_IF_ERROR(member_.fault_);
      if (current_) return true;
      entry = member_.agenda_.TakeWhole();
      if (const Agenda::Entry* partial = entry ? nullptr : member_.agenda_.front();
          partial != nullptr && now - std::max(partial->since, last_end_) > options_.timeout) {
        return StillWaiting(options_.timeout, NamePeers(member_.agenda_.Missing()));
      }
      if (!entry) return !member_.finishing_;
    }
    Current& current = current_.emplace(Current{*std::move(entry), now});
    v1::Claims claims;
    claims.set_round(rounds_);
    for (const Request& request : current.entry.requests) *claims.add_claims() = request.claim;
    // The data sets out beside the claims, and does not wait for the verdict.
    if (const v1::Terms* terms = OwnTerms(claims)) RF_RETURN_IF_ERROR(Start(current, *terms));
    referee_->Submit(std::move(claims));
    return true;
  }

  absl::Status Start(Current& current, const v1::Terms& terms) {
    absl::StatusOr<std::unique_ptr<Round>> round =
        Round::Start(station_, rounds_, terms, current.entry.requests);
    if (absl::IsInvalidArgument(round.status())) {
      current.refusal = round.status();
      return absl::OkStatus();
    }
    RF_ASSIGN_OR_RETURN(current.round, Blame(std::move(round)));
    current.gauge.emplace(current.round->bytes());
    current.bytes_before = mesh_.BytesRead();
    return absl::OkStatus();
  }

  // The others get the error too, so it says whose it is.
  template <typename T>
  absl::StatusOr<T> Blame(absl::StatusOr<T> result) const {
    if (result.ok()) return result;
    const absl::Status status = Annotate(result.status(), station_.lineup.Name(station_.self));
    return absl::IsInvalidArgument(status) ? Internal(status.message()) : status;
  }

  absl::Status Heed(Current& current, const v1::Verdict& verdict) {
    current.has_verdict = true;
    lingering_.clear();  // Every node has ended the round before.
    if (!verdict.error().empty()) {
      current.refusal = InvalidArgument(verdict.error());
      current.round.reset();
      mesh_.Retire(rounds_ + 1);
    }
    if (current.round != nullptr || !current.refusal.ok()) return absl::OkStatus();
    RF_RETURN_IF_ERROR(CheckTerms(verdict.terms(), std::ssize(station_.lineup.peers())));
    return Start(current, verdict.terms());
  }

  absl::StatusOr<bool> Advance(Current& current, Time now) {
    if (const std::optional<v1::Verdict> verdict = referee_->TakeVerdict()) {
      RF_RETURN_IF_ERROR(Heed(current, *verdict));
    }
    if (current.round == nullptr) return false;
    current.gauge->Record(now, mesh_.BytesRead() - current.bytes_before);
    return Blame(current.round->Advance(current.has_verdict, now));
  }

  void AdvanceLingering(Time now) {
    lingering_.remove_if([now](Leg& leg) { return !leg.Advance(now).ok() || leg.is_settled(); });
  }

  absl::Status Watch(Time now) {
    if (IsIdle() || (current_ && IsOver(*current_))) return absl::OkStatus();
    Wait wait{rounds_, current_ ? current_->since : last_end_, awake_since_};
    const auto add_legs = [&](const std::list<Leg>& legs) {
      for (const Leg& leg : legs) {
        std::vector<int>& nodes = leg.HasAll() ? wait.stragglers : wait.at_servers;
        nodes.insert(nodes.end(), leg.waiting_for().begin(), leg.waiting_for().end());
      }
    };
    add_legs(lingering_);
    if (!current_) return referee_->Watch(wait, now);
    wait.is_in_round = true;
    wait.has_verdict = current_->has_verdict;
    wait.has_timed_out = now - wait.since > options_.timeout;
    wait.on_links = mesh_.Unflushed();
    if (Round* round = current_->round.get()) {
      wait.on_links.insert(wait.on_links.end(), round->awaited().begin(), round->awaited().end());
      add_legs(round->legs());
    }
    if (now >= current_->next_log) {
      current_->next_log = now + std::chrono::minutes(1);
      LogInfo(options_.name, " is waiting for ", referee_->NameMissing(wait));
    }
    return referee_->Watch(wait, now);
  }

  // The caller may exit as soon as it is told, so what the others need has left by then.
  bool IsOver(const Current& current) const {
    return current.has_verdict && (current.round == nullptr || current.round->IsDone()) &&
           mesh_.Unflushed().empty();
  }

  void End() {
    const Current current = *std::exchange(current_, std::nullopt);
    if (current.round != nullptr) {
      current.round->Commit();
      lingering_.splice(lingering_.end(), current.round->legs());
      MutexLock lock(member_.mutex_);
      if (current.gauge->peak()) member_.bandwidth_ = current.gauge->peak();
    }
    mesh_.Retire(++rounds_);
    last_end_ = Clock::now();
    current.entry.Complete(current.refusal);
  }

  // Fails every call, from now on too.
  void Dismiss(const absl::Status& status) {
    std::deque<Agenda::Entry> entries;
    {
      MutexLock lock(member_.mutex_);
      member_.fault_ = status;
      entries = member_.agenda_.TakeAll();
    }
    if (current_) entries.push_front(std::move(current_->entry));
    current_.reset();
    for (const Agenda::Entry& entry : entries) entry.Complete(status);
  }

  void Leave(absl::Status fault) {
    const Time settled_by = After(std::chrono::seconds(10));
    while (fault.ok() && Clock::now() < settled_by && !member_.abandoned_.IsSet()) {
      const Time now = Clock::now();
      fault = referee_->Advance(now);
      AdvanceLingering(now);
      if (IsIdle()) break;
      fault.Update(Watch(now));
      mesh_.Write();
      Poll(kTick);
    }
    lingering_.clear();
    mesh_.Retire(UINT64_MAX);
    v1::Farewell farewell;
    farewell.set_node(station_.self);
    farewell.set_rounds(rounds_);
    farewell.set_code(fault.raw_code());
    farewell.set_message(MessageOf(fault));
    // A cancelled call drops what the other has yet to read, so the other hangs up first.
    for (const Time since = Clock::now(); !referee_->Leave(farewell);) {
      const bool hurries = !fault.ok() || member_.abandoned_.IsSet();
      if (Clock::now() - since > std::chrono::seconds(hurries ? 1 : 10)) return;
      mesh_.Write();
      Poll(kTick);
    }
  }

  Member& member_;
  const Options& options_;
  const std::unique_ptr<Listener> listener_;
  const std::unique_ptr<Poller> own_poller_;  // If there is no listener.
  Mesh mesh_;
  FleetLine fleet_;
  ThreadPool pool_{1};
  const std::unique_ptr<Device> cpu_ = MakeCpuDevice(pool_);
  Folder folder_{*cpu_};
  Buffer stage_;
  const Station station_;
  const std::unique_ptr<Referee> referee_;

  uint64_t rounds_ = 0;  // That are over.
  std::optional<Current> current_;
  std::list<Leg> lingering_;
  Time last_turn_ = Clock::now();
  Time awake_since_ = last_turn_;
  Time last_end_ = last_turn_;
};

Member::Member(Lineup lineup, int self, std::unique_ptr<Listener> listener,
               const FleetAccess& fleet, Options options)
    : lineup_(std::move(lineup)),
      self_(self),
      options_(std::move(options)),
      agenda_(lineup_.PeersOf(self)) {
  auto worker = std::make_unique<Worker>(*this, std::move(listener), fleet);
  poller_ = &worker->poller();
  thread_ = std::thread([this, worker = std::move(worker)]() mutable {
    worker->Run();
    {
      MutexLock lock(mutex_);
      poller_ = nullptr;
    }
    worker.reset();
    left_.Set();
  });
}

Member::~Member() {
  bool finishing = false;
  {
    MutexLock lock(mutex_);
    finishing = finishing_;
  }
  if (!finishing) Abandon("has dropped the group");
  thread_.join();
}

void Member::Wake() {
  if (poller_ != nullptr) poller_->Wake();
}

void Member::Post(Request request, Done done) {
  absl::Status fault;
  {
    MutexLock lock(mutex_);
    fault = fault_;
    if (fault.ok()) {
      agenda_.Add(std::move(request), std::move(done), Clock::now());
      Wake();
      return;
    }
  }
  done(fault);
}

void Member::Finish() {
  MutexLock lock(mutex_);
  finishing_ = true;
  Wake();
}

void Member::Abandon(std::string_view why) {
  abandoned_.Set();
  MutexLock lock(mutex_);
  fault_.Update(Aborted(lineup_.Name(self_), " ", why));
  Wake();
}

std::optional<double> Member::measured_bandwidth() const {
  MutexLock lock(mutex_);
  return bandwidth_;
}

}  // namespace rowfleet::collective
