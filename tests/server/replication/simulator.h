#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <vector>

#include "server/replication/protocol/replica.h"
#include "tests/server/replication/model.h"

namespace rowfleet::replication {

// Servers, a view store, clients and a network, in simulated time. A seed fixes all that happens.
// Clients write and read throughout, and a run throws as soon as they are told something wrong.
class Simulator {
 public:
  static constexpr int kStore = -1;  // As one end of a link.

  // What may be changed at any time.
  struct Weather {
    double loss = 0;  // The chance for each message.
    double repeats = 0;
    double stragglers = 0;  // These take up to several seconds.
    Duration latency{2};    // The most, for the others.
    Duration swap_delay{0};
    bool swaps_are_answered = true;
    bool store_is_up = true;
    bool clients_write = true;
    bool clients_hear = true;                 // Else acknowledgements are lost.
    std::set<std::pair<int, int>> cuts = {};  // (from, to)
    std::map<int, Duration> work_times = {};  // For each entry, of a server that is slow.
    // If set, it is asked about each message between servers, and drops it by saying true.
    std::function<bool(const Message&)> drops = nullptr;
  };

  Simulator(uint64_t seed, int servers, const Options& options);

  void RunFor(Duration span);
  // Whether the condition came true within `limit`.
  [[nodiscard]] bool RunUntil(const std::function<bool()>& condition,
                              Duration limit = std::chrono::seconds(90));

  // The others are told soon after, as by a closed connection, unless it is `silent`.
  void Kill(int server, bool silent = false);
  void Disconnect(int server);  // They are told so, though it may live.
  void Fail(int server);        // It cannot apply an entry, as for lack of memory.
  void Restart(int server);
  // As SIGTERM does, but a last copy waits for a successor. The server is then restarted.
  void StopGracefully(int server);
  void Pause(int server, Duration span);
  void Deliver(const Message& message);

  // Makes all well again, and checks that all copies end in the view and equal, with every write
  // acknowledged. False, once it has checked that nobody serves, if every member has been killed.
  bool Heal();

  bool IsRunning(int server) const { return nodes_[server].replica != nullptr; }
  bool IsLiving(const ReplicaId& member) const;
  const Replica& replica(int server) const { return *nodes_[server].replica; }
  const View& view() const { return store_; }
  const Witness& witness() const { return witness_; }
  size_t installs() const { return installs_; }  // Of pieces, by all joiners.
  size_t largest_log_bytes() const { return largest_log_bytes_; }
  Duration now() const { return now_; }
  std::mt19937_64& random() { return random_; }

  Weather weather;

 private:
  struct Node {
    std::unique_ptr<Replica> replica;
    ReplicaId member;
    uint64_t life = 0;  // It rises at each kill.
    Duration clock_offset{0};
    double clock_rate = 1;
    Duration paused_until{0};
    Model state;
    std::deque<Action> work;
    bool working = false;
    std::map<Index, WriteId> proposals;
    Time mapped_until = {};  // The lease that clients on its host last saw.
  };

  bool Chance(double probability) { return std::bernoulli_distribution(probability)(random_); }
  Duration UpTo(Duration most) { return Duration(random_() % (most.count() + 1)); }
  Time ClockOf(const Node& node) const;

  void After(Duration delay, std::function<void()> event) {
    events_.emplace(now_ + delay, std::move(event));
  }
  // In this life of the server, once it is not paused.
  void OnServer(int server, Duration delay, std::function<void(Node&, Time)> event);
  void Transmit(int from, int to, const std::function<void()>& arrive);

  void Boot(int server, const ReplicaId& member, Model state);
  void Tick(int server);
  void RestartOnceItHasLeft(int server);
  void CarryOut(int server);
  void CallStore(int server, std::optional<View> swap);
  void Work(int server);
  void RunClients();
  void Read(Node& node);
  std::string Describe() const;

  const Options options_;
  std::mt19937_64 random_;
  Duration now_{0};
  std::multimap<Duration, std::function<void()>> events_;
  std::vector<Node> nodes_;
  View store_;
  uint64_t incarnations_ = 0;

  WriteId next_write_ = 0;
  std::map<WriteId, Duration> unanswered_;  // And when each is next tried.
  Witness witness_;
  size_t largest_log_bytes_ = 0;
  size_t installs_ = 0;
};

}  // namespace rowfleet::replication
