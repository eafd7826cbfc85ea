#include "tests/server/replication/simulator.h"

#include <stdexcept>

#include "base/text.h"

namespace rowfleet::replication {
namespace {

using std::chrono::seconds;

constexpr size_t kWritesAtOnce = 12;
constexpr Duration kClientPeriod{20};

void Require(bool condition, const std::string& what) {
  if (!condition) throw std::logic_error(what);
}

}  // namespace

Simulator::Simulator(uint64_t seed, int servers, const Options& options)
    : options_(options), random_(seed), nodes_(servers) {
  for (int server = 0; server < servers; ++server)
    store_.members.push_back({server, Incarnation{++incarnations_}});
  store_.primary = store_.members[0];
  for (const ReplicaId& member : store_.members) Boot(member.server, member, Model::Whole());
  RunClients();
}

void Simulator::RunFor(Duration span) {
  static_cast<void>(RunUntil([] { return false; }, span));
}

bool Simulator::RunUntil(const std::function<bool()>& condition, Duration limit) {
  const Duration end = now_ + limit;
  while (!condition()) {
    if (events_.begin()->first > end) {
      now_ = end;
      return false;
    }
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
  }
  return true;
}

Time Simulator::ClockOf(const Node& node) const {
  return Time(node.clock_offset +
              std::chrono::duration_cast<Clock::duration>(now_ * node.clock_rate));
}

void Simulator::OnServer(int server, Duration delay, std::function<void(Node&, Time)> event) {
  After(delay, [this, server, life = nodes_[server].life, event = std::move(event)] {
    Node& node = nodes_[server];
    if (node.life != life || node.replica == nullptr) return;
    if (now_ < node.paused_until)
      return OnServer(server, node.paused_until - now_ + UpTo(Duration(3)), event);
    event(node, ClockOf(node));
    CarryOut(server);
  });
}

void Simulator::Transmit(int from, int to, const std::function<void()>& arrive) {
  if (weather.cuts.contains({from, to}) || Chance(weather.loss)) return;
  do {
    After(UpTo(Chance(weather.stragglers) ? seconds(8) : weather.latency), arrive);
  } while (Chance(weather.repeats));
}

void Simulator::Deliver(const Message& message) {
  OnServer(message.to.server, Duration(0),
           [message](Node& node, Time now) { node.replica->Receive(message, now); });
}

void Simulator::Boot(int server, const ReplicaId& member, Model state) {
  Node& node = nodes_[server];
  node = {.member = member,
          .life = node.life + 1,
          .clock_offset = seconds(1) + UpTo(seconds(1000)),
          .clock_rate = std::uniform_real_distribution(0.92, 1.08)(random_),
          .state = std::move(state)};
  node.replica = std::make_unique<Replica>(member, store_, options_, ClockOf(node));
  Tick(server);
}

void Simulator::Tick(int server) {
  OnServer(server, options_.heartbeat / 2 + UpTo(options_.heartbeat / 2),
           [this, server](Node& node, Time now) {
             node.replica->Tick(now);
             Tick(server);
           });
}

void Simulator::Kill(int server, bool silent) {
  if (!silent) Disconnect(server);
  // Clients that have mapped its rows still have them.
  ++nodes_[server].life;
  nodes_[server].replica.reset();
}

void Simulator::Disconnect(int server) {
  for (int other = 0; other < std::ssize(nodes_); ++other) {
    for (const Duration delay : {Duration(0), options_.heartbeat}) {
      OnServer(other, delay, [member = replica(server).self()](Node& node, Time now) {
        node.replica->OnDisconnected(member, now);
      });
    }
  }
}

void Simulator::Fail(int server) {
  OnServer(server, Duration(0), [](Node& node, Time now) { node.replica->OnFault(now); });
}

void Simulator::Restart(int server) {
  Boot(server, {server, Incarnation{++incarnations_}}, Model());
}

void Simulator::StopGracefully(int server) {
  OnServer(server, Duration(0), [](Node& node, Time now) { node.replica->Leave(now); });
  RestartOnceItHasLeft(server);
}

void Simulator::RestartOnceItHasLeft(int server) {
  OnServer(server, Duration(10), [this, server](Node& node, Time /*now*/) {
    if (node.replica->role() != Replica::Role::kJoiner) return RestartOnceItHasLeft(server);
    Kill(server);
    Restart(server);
  });
}

void Simulator::Pause(int server, Duration span) { nodes_[server].paused_until = now_ + span; }

bool Simulator::IsLiving(const ReplicaId& member) const {
  return IsRunning(member.server) && replica(member.server).self() == member;
}

void Simulator::CarryOut(int server) {
  Node& node = nodes_[server];
  largest_log_bytes_ = std::max(largest_log_bytes_, node.replica->log().bytes());
  node.mapped_until = node.replica->ReadLease(ClockOf(node));
  for (Action& action : node.replica->TakeActions()) {
    if (const auto* message = std::get_if<Message>(&action)) {
      if (weather.drops && weather.drops(*message)) continue;
      Transmit(server, message->to.server, [this, copy = *message] { Deliver(copy); });
    } else if (const auto* swap = std::get_if<SwapView>(&action)) {
      CallStore(server, swap->view);
    } else if (std::holds_alternative<ReadView>(action)) {
      CallStore(server, std::nullopt);
    } else if (std::holds_alternative<Wipe>(action)) {
      Require(!store_.Has(node.member), "a member of the view wiped its copy");
      node.member = node.replica->self();
      node.state = Model();
      node.work.clear();
      node.proposals.clear();
    } else if (std::holds_alternative<Demote>(action)) {
      Require(node.work.empty(), "a primary handed over with entries to apply");
      node.proposals.clear();
    } else {
      node.work.push_back(std::move(action));
    }
  }
  if (!node.work.empty() && !std::exchange(node.working, true)) Work(server);
}

void Simulator::CallStore(int server, std::optional<View> swap) {
  const Duration delay = swap ? weather.swap_delay : Duration(0);
  const auto arrive = [this, server, life = nodes_[server].life, swap = std::move(swap)] {
    if (!weather.store_is_up) return;
    if (swap && swap->epoch == store_.epoch + 1) store_ = *swap;
    if (swap && !weather.swaps_are_answered) return;
    Transmit(kStore, server, [this, server, life, view = store_] {
      if (nodes_[server].life != life) return;
      OnServer(server, Duration(0),
               [view](Node& node, Time now) { node.replica->OnView(view, now); });
    });
  };
  Transmit(server, kStore, [this, delay, arrive] { After(delay, arrive); });
}

void Simulator::Work(int server) {
  const auto slow = weather.work_times.find(server);
  OnServer(
      server, slow == weather.work_times.end() ? UpTo(Duration(2)) : slow->second,
      [this](Node& node, Time now) {
        node.working = false;
        if (node.work.empty()) return;
        const Action action = std::move(node.work.front());
        node.work.pop_front();
        if (const auto* capture = std::get_if<Capture>(&action)) {
          const uint64_t range = capture->marker.piece;
          node.replica->OnCaptured(capture->index, node.state.Capture(range), range + 1 >= kRanges,
                                   now);
          return node.replica->OnApplied(capture->index, now);
        }
        if (const auto* install = std::get_if<Install>(&action)) {
          ++installs_;
          node.state.Install(dynamic_cast<const RangeCopy&>(*install->piece));
          return node.replica->OnApplied(install->index, now);
        }
        const auto& apply = std::get<Apply>(action);
        if (apply.payload != nullptr)
          node.state.Apply(dynamic_cast<const Write&>(*apply.payload).id);
        node.replica->OnApplied(apply.index, now);
        const auto proposal = node.proposals.extract(apply.index);
        if (!proposal || !apply.may_acknowledge || !weather.clients_hear || Chance(weather.loss))
          return;
        unanswered_.erase(proposal.mapped());
        witness_.OnAcknowledged(proposal.mapped());
      });
}

// Clients try every server, as they would one that they wrongly took for the primary.
void Simulator::RunClients() {
  if (weather.clients_write && unanswered_.size() < kWritesAtOnce)
    unanswered_[next_write_++] = now_;
  for (auto& [id, next_try] : unanswered_) {
    if (next_try > now_) continue;
    next_try = now_ + Duration(200);
    for (int server = 0; server < std::ssize(nodes_); ++server) {
      if (now_ + seconds(1) < nodes_[server].paused_until) continue;
      OnServer(server, UpTo(weather.latency), [id = id](Node& node, Time now) {
        const absl::StatusOr<Index> index = node.replica->Propose(std::make_shared<Write>(id), now);
        if (index.ok()) node.proposals[*index] = id;
      });
    }
  }
  for (Node& node : nodes_) Read(node);
  After(UpTo(2 * kClientPeriod), [this] { RunClients(); });
}

// As from mapped memory: it needs nothing of the server, which may be paused.
void Simulator::Read(Node& node) {
  if (ClockOf(node) >= node.mapped_until) return;
  const size_t range = random_() % kRanges;
  witness_.OnRead(range, node.state.ranges[range].value());
}

std::string Simulator::Describe() const {
  std::string text = Cat("epoch ", store_.epoch, ", primary ", store_.primary.server);
  for (int server = 0; server < std::ssize(nodes_); ++server) {
    const Replica& copy = replica(server);
    text += Cat("\nserver ", server, store_.Has(copy.self()) ? " (member)" : "", ", attempt ",
                copy.self().attempt, ": epoch ", copy.view().epoch, ", log ", copy.log().first(),
                " to ", copy.log().last(), ", committed ", copy.log().committed, ", applied ",
                copy.log().applied);
  }
  return text;
}

bool Simulator::Heal() {
  weather = {.clients_write = false};
  for (int server = 0; server < std::ssize(nodes_); ++server) {
    if (!IsRunning(server)) Restart(server);
  }
  RunFor(seconds(9));  // For the stragglers.
  const auto is_living = [this](const ReplicaId& member) { return IsLiving(member); };
  const auto is_settled = [&](const ReplicaId& member) {
    return IsLiving(member) && replica(member.server).view() == store_ &&
           replica(member.server).log().applied == replica(store_.primary.server).log().last();
  };
  const bool recovered = RunUntil([&] {
    return std::ranges::none_of(store_.members, is_living) ||
           (store_.members.size() == nodes_.size() && IsLiving(store_.primary) &&
            store_.primary.server == options_.preferred_server.value_or(store_.primary.server) &&
            std::ranges::all_of(store_.members, is_settled) && unanswered_.empty());
  });
  Require(recovered, "the fleet did not recover: " + Describe());
  const size_t reads = witness_.reads();
  RunFor(seconds(1));
  if (std::ranges::none_of(store_.members, is_living)) {
    Require(witness_.reads() == reads, "a lost partition is served");
    return false;
  }
  Require(witness_.reads() > reads, "nobody serves");
  for (const Node& node : nodes_) Require(node.state == nodes_[0].state, "the copies differ");
  for (size_t range = 0; range < kRanges; ++range)
    witness_.OnRead(range, nodes_[0].state.ranges[range].value());
  return true;
}

}  // namespace rowfleet::replication
