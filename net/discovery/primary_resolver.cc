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
    wanted_.NotifyOne();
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
  return primaries_[partition];
}

void PrimaryResolver::Learn(const Primary& primary) {
  if (primary.server < 0 || primary.server >= fleet_.size()) return;
  MutexLock lock(mutex_);
  Primary& known = primaries_[fleet_.PartitionOf(primary.server)];
  // Terms of different generations cannot be compared.
  if (primary.term > known.term || generation_ == Generation::kNone) known = primary;
}

void PrimaryResolver::Learn(const v1::ServerInfo& server) {
  {
    MutexLock lock(mutex_);
    if (generation_ != Generation::kNone && Generation{server.generation()} != generation_) return;
  }
  if (server.state() != v1::ServerInfo::STATE_SERVING) return;
  Learn({server.server_id(), Incarnation{server.incarnation()}, server.reign()});
}

absl::Status PrimaryResolver::NoteFailure(int partition) {
  MutexLock lock(mutex_);
  Ask(partition, kPeriodAfterFailure);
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
  const int partition = fleet_.PartitionOf(server);
  MutexLock lock(mutex_);
  if (Clock::now() - since >= kPeriodInSilence) Ask(partition, kPeriodInSilence);
  if (primaries_[partition].server == server) return absl::OkStatus();
  return Unavailable("server ", primaries_[partition].server, " has taken over from it");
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
    wanted_.NotifyOne();
  }
  if (thread_.joinable()) return;
  absl::StatusOr<std::thread> thread = StartThread("the resolver", [this] {
    while (!LogExceptions("finding a primary", [this] { Run(); })) {
      std::this_thread::sleep_for(kPeriodAfterFailure);
    }
  });
  if (thread.ok()) thread_ = *std::move(thread);  // Otherwise the next question tries again.
}

void PrimaryResolver::Run() {
  const v1::Greeting greeting = PlainGreeting();
  Poller poller;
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
    poller.Poll(After(kPeriodAfterFailure));
    for (auto at = probes.begin(); at != probes.end();) {
      Probe& probe = at->second;
      const bool over = probe.call.Advance() || Clock::now() - probe.asked > kProbeTimeout;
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
  Observation& observation = observations_[probe.server];
  const Incarnation incarnation{probe.info.incarnation()};
  // A starting server has the generation only if the others are about to open it.
  const bool holds =
      Generation{probe.info.generation()} == generation_ &&
      (HoldsCopy(probe.info) || probe.info.state() == v1::ServerInfo::STATE_STARTING);
  if (status.ok() ? holds : !IsRefusal(status)) {
    observation.empty_from = Time::max();
  } else if (observation.empty_from == Time::max() || incarnation != observation.incarnation ||
             probe.asked - observation.empty_until > 2 * kPeriodInSilence) {
    observation.empty_from = Clock::now();
  }
  observation.empty_until = probe.asked;
  observation.incarnation = incarnation;
}

}  // namespace rowfleet
