#include "net/discovery/primary_resolver.h"

#include <map>

#include "base/thread.h"
#include "net/rpc/typed_call.h"
#include "net/wire/handshake.h"

namespace rowfleet {
namespace {

constexpr Duration kPeriodAfterFailure(4);
constexpr Duration kPeriodInSilence(500);
constexpr Duration kProbeTimeout = std::chrono::seconds(2);

}  // namespace

bool HoldsCopy(const v1::ServerInfo& server) {
  return server.state() == v1::ServerInfo::STATE_SERVING ||
         server.state() == v1::ServerInfo::STATE_BACKUP ||
         server.state() == v1::ServerInfo::STATE_SYNCED;
}

absl::Status EveryCopyIsGone(int partition) {
  return DataLoss("every copy of partition ", partition,
                  " is gone, and its rows are lost; stop all servers to begin afresh");
}

struct PrimaryResolver::Probe {
  Probe(int id, Channel& channel, const Message& greeting)
      : server(id),
        request(&greeting),
        call(channel, methods::kDescribe.path, {&request, 1}, info) {}

  const int server;
  const Time asked = Clock::now();
  const Message* const request;
  v1::ServerInfo info;
  Invocation call;
};

PrimaryResolver::PrimaryResolver(FleetConfig fleet, Credentials credentials)
    : fleet_(std::move(fleet)), credentials_(std::move(credentials)), observations_(fleet_.size()) {
  for (int partition = 0; partition < fleet_.partitions(); ++partition) {
    primaries_.push_back({fleet_.ServerOf(partition, 0)});
  }
}

PrimaryResolver::~PrimaryResolver() {
  {
    MutexLock lock(mutex_);
    stopping_ = true;
    WakeThread();
  }
  if (thread_.joinable()) thread_.join();
}

void PrimaryResolver::Follow(Generation generation) {
  MutexLock lock(mutex_);
  generation_ = generation;
  for (Primary& primary : primaries_) primary.term = 0;
  observations_.assign(fleet_.size(), {});
}

PrimaryResolver::Primary PrimaryResolver::Find(int partition) const {
  MutexLock lock(mutex_);
  const Primary& known = primaries_[partition];
  const auto guess = guesses_.find(partition);
  if (guess == guesses_.end() || guess->second.server == known.server) return known;
  return {guess->second.server, {}, known.term};
}

Duration PrimaryResolver::least_pause() const {
  constexpr int kLeastCrowd = 32;
  const int clients = clients_;
  return Duration(clients < kLeastCrowd ? 0 : std::min(clients * 2 / 5, 1000));
}

Duration PrimaryResolver::check_period() const {
  return std::max(kLimitCheckPeriod, least_pause());
}

bool PrimaryResolver::KeepsGuessing(int partition, int called) {
  const Time now = Clock::now();
  Guess& guess =
      guesses_.try_emplace(partition, Guess{primaries_[partition].server, now}).first->second;
  if (called == guess.server) {
    int copy = 0;
    while (fleet_.ServerOf(partition, copy) != called) ++copy;
    guess.server = fleet_.ServerOf(partition, (copy + 1) % fleet_.copies);
  }
  return now - guess.since < 5 * least_pause();
}

void PrimaryResolver::Learn(const Primary& primary) {
  if (primary.server < 0 || primary.server >= fleet_.size()) return;
  MutexLock lock(mutex_);
  Primary& known = primaries_[fleet_.PartitionOf(primary.server)];
  // Terms of different generations cannot be compared.
  if (primary.term <= known.term && generation_ != Generation::kNone) return;
  known = primary;
  guesses_.erase(fleet_.PartitionOf(primary.server));
}

void PrimaryResolver::Learn(const v1::ServerInfo& server) {
  {
    MutexLock lock(mutex_);
    if (generation_ != Generation::kNone && Generation{server.generation()} != generation_) return;
  }
  if (server.state() != v1::ServerInfo::STATE_SERVING) return;
  Learn({server.server_id(), Incarnation{server.incarnation()}, server.reign()});
}

absl::Status PrimaryResolver::NoteFailure(int partition, std::optional<int> called) {
  MutexLock lock(mutex_);
  if (called && least_pause() > Duration(0) && KeepsGuessing(partition, *called)) return {};
  Ask(partition, std::max(kPeriodAfterFailure, 2 * least_pause()));
  for (int copy = 0; copy < fleet_.copies; ++copy) {
    if (observations_[fleet_.ServerOf(partition, copy)].incarnation == Incarnation{}) return {};
  }
  return AllWereEmpty(partition) ? EveryCopyIsGone(partition) : absl::OkStatus();
}

absl::Status PrimaryResolver::Explain(int partition, const absl::Status& failure) const {
  MutexLock lock(mutex_);
  return AllWereEmpty(partition) ? EveryCopyIsGone(partition) : failure;
}

// All servers must have been empty at the same moment, as the data may move from one server to
// another between their answers.
bool PrimaryResolver::AllWereEmpty(int partition) const {
  Time from;
  Time until = Time::max();
  for (int copy = 0; copy < fleet_.copies; ++copy) {
    const Observation& observation = observations_[fleet_.ServerOf(partition, copy)];
    from = std::max(from, observation.empty_from);
    until = std::min(until, observation.empty_until);
  }
  return generation_ != Generation::kNone && from < until;
}

absl::Status PrimaryResolver::NoteSilence(int server, Time since) {
  {
    MutexLock lock(mutex_);
    // In a crowd, even a server that is well may take a while. One who is joining cannot tell.
    const Duration period = generation_ == Generation::kNone
                                ? kProbeTimeout
                                : std::max(kPeriodInSilence, 5 * least_pause());
    if (Clock::now() - since >= period) Ask(fleet_.PartitionOf(server), period);
  }
  return CheckNotReplaced(server);
}

absl::Status PrimaryResolver::CheckNotReplaced(int server) const {
  const int wanted = Find(fleet_.PartitionOf(server)).server;
  MutexLock lock(mutex_);
  // A guess is no reason to give up on the known primary.
  if (server == wanted || server == primaries_[fleet_.PartitionOf(server)].server)
    return absl::OkStatus();
  return Unavailable("server ", wanted, " has taken over from it");
}

std::function<absl::Status()> PrimaryResolver::Watch(int server) {
  return [this, server, since = Clock::now()] { return NoteSilence(server, since); };
}

void PrimaryResolver::Ask(int partition, Duration period) {
  if (fleet_.copies == 1) return;
  for (int copy = 0; copy < fleet_.copies; ++copy) {
    Observation& observation = observations_[fleet_.ServerOf(partition, copy)];
    if (Clock::now() - observation.asked < period) continue;
    observation.wanted = true;
    observation.asked = Clock::now();
    WakeThread();
  }
  if (thread_.joinable()) return;
  poller_ = std::make_unique<Poller>();
  absl::StatusOr<std::thread> thread = StartThread("the resolver", [this] {
    while (!LogExceptions("finding a primary", [this] { Run(); })) {
      std::this_thread::sleep_for(kPeriodAfterFailure);
    }
  });
  if (thread.ok()) thread_ = *std::move(thread);  // Otherwise the next question tries again.
}

void PrimaryResolver::WakeThread() {
  if (!thread_.joinable()) return;
  wanted_.NotifyOne();
  poller_->Wake();
}

void PrimaryResolver::Run() {
  const v1::Greeting greeting = PlainGreeting();
  Poller& poller = *poller_;
  std::map<int, Channel> channels;
  std::map<int, Probe> probes;
  while (true) {
    std::vector<int> due;
    {
      MutexLock lock(mutex_);
      while (!stopping_ && probes.empty() &&
             std::ranges::none_of(observations_, &Observation::wanted)) {
        wanted_.Wait(mutex_);
      }
      if (stopping_) return;
      for (int server = 0; server < fleet_.size(); ++server) {
        if (std::exchange(observations_[server].wanted, false)) due.push_back(server);
      }
    }
    for (const int server : due) {
      const auto channel =
          channels.try_emplace(server, poller, fleet_.servers[server], credentials_);
      probes.try_emplace(server, server, channel.first->second, greeting);
    }
    poller.Poll(After(kPeriodInSilence));
    for (auto at = probes.begin(); at != probes.end();) {
      Probe& probe = at->second;
      const bool over =
          probe.call.Advance() || Clock::now() - probe.asked > kProbeTimeout + 8 * least_pause();
      if (over) Record(probe);
      if (over && !probe.call.HasEnded()) channels.at(probe.server).DialAfresh();
      at = over ? probes.erase(at) : std::next(at);
    }
  }
}

void PrimaryResolver::Record(const Probe& probe) {
  const absl::Status status = probe.call.Result(DeadlineExceeded("no answer"));
  if (status.ok() && probe.info.server_id() == probe.server) Learn(probe.info);
  MutexLock lock(mutex_);
  if (status.ok() && probe.info.state() == v1::ServerInfo::STATE_SERVING)
    guesses_.erase(fleet_.PartitionOf(probe.server));
  Observation& observation = observations_[probe.server];
  const Incarnation incarnation{probe.info.incarnation()};
  // A starting server has the generation only if the others are about to open it.
  const bool holds =
      Generation{probe.info.generation()} == generation_ &&
      (HoldsCopy(probe.info) || probe.info.state() == v1::ServerInfo::STATE_STARTING);
  if (status.ok() ? holds : !IsRefusal(status)) {
    observation.empty_from = Time::max();
  } else if (observation.empty_from == Time::max() || incarnation != observation.incarnation ||
             probe.asked - observation.empty_until > 2 * kPeriodInSilence + 4 * least_pause()) {
    observation.empty_from = Clock::now();
  }
  observation.empty_until = probe.asked;
  observation.incarnation = incarnation;
}

}  // namespace rowfleet
