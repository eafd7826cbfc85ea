#pragma once

#include <future>
#include <random>

#include "rowfleet/averager.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {

// Runs `work` for each index below `count`, each on its own thread, and waits for all.
inline void SideBySide(size_t count, const std::function<void(int)>& work) {
  std::vector<std::future<void>> running;
  running.reserve(count);
  for (int index = 0; index < count; ++index)
    running.push_back(std::async(std::launch::async, work, index));
  for (std::future<void>& one : running) one.get();
}

inline Floats Noise(size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<float> normal;
  Floats values(count);
  for (float& value : values) value = normal(random);
  return values;
}

inline constexpr std::array kEveryStrategy = {
    Strategy::Auto(), Strategy::Centralized(), Strategy::Tree(1), Strategy::Tree(2),
    Strategy::Ring(), Strategy::Balanced(),    Strategy::Server()};

// The nodes of one fixed group, in this process, each with a client and sockets of its own.
class Team {
 public:
  // A node that is given no peers has one, whose id is its index.
  Team(const FleetConfig& fleet, std::vector<GroupOptions> nodes, const ClientOptions& options = {},
       const std::string& name = "team")
      : clients_(nodes.size()), groups_(nodes.size()) {
    SideBySide(nodes.size(), [&](int node) {
      nodes[node].nodes = static_cast<int>(nodes.size());
      if (nodes[node].peers.empty()) nodes[node].peers = {node};
      clients_[node] = Must(Client::Connect(fleet, options));
      groups_[node] = Must(clients_[node]->JoinGroup(name, nodes[node]));
    });
  }

  int size() const { return static_cast<int>(groups_.size()); }
  const Group& operator[](int node) const { return *groups_[node]; }

  void Run(const std::function<void(const Group& group, int node)>& work) const {
    SideBySide(groups_.size(), [&](int node) { work(*groups_[node], node); });
  }

 private:
  std::vector<std::optional<Client>> clients_;
  std::vector<std::optional<Group>> groups_;
};

inline std::vector<GroupOptions> Nodes(int count, const GroupOptions& each = {}) {
  return {static_cast<size_t>(count), each};
}

// Expects an all-reduce of ones to give the number of nodes.
inline void ExpectCount(const Group& group, size_t length = 3, Strategy strategy = {}) {
  Floats ones(length, 1);
  EXPECT_OK(group.AllReduce(ones, {.strategy = strategy}));
  EXPECT_TRUE(ones == Floats(length, group.nodes()));
}

}  // namespace rowfleet
