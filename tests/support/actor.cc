// A client in a process of its own, for tests to run side by side, pause and kill.
//
//   test_actor ACT IP_CONFIG
#include <unistd.h>

#include <cstdio>
#include <map>
#include <numeric>
#include <thread>

#include "base/status.h"
#include "rowfleet/averager.h"
#include "rowfleet/client.h"

namespace rowfleet {
namespace {

void Say(const char* line) {
  std::puts(line);
  std::fflush(stdout);
}

std::vector<int64_t> AllIds(const Table& table) {
  std::vector<int64_t> ids(table.rows());
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

// Adds rank + 1 to every row of "sums" 200 times, in every way that there is to push.
absl::Status Add(const Client& client) {
  RF_ASSIGN_OR_RETURN(const Table table, client.OpenTable("sums"));
  const std::vector<int64_t> ids = AllIds(table);
  const std::vector<int64_t> values(ids.size() * table.row_elements(), client.rank() + 1);
  RF_RETURN_IF_ERROR(client.Barrier());
  for (int round = 0; round < 50; ++round) {
    RF_RETURN_IF_ERROR(table.Push(ids, values));
    RF_RETURN_IF_ERROR(client.Run(Batch().Push(table, ids, values).Push(table, ids, values)));
    table.PushAsync(ids, values);
  }
  return client.Barrier();
}

// Adds 1 to every element of "rows", over and over.
absl::Status Churn(const Client& client) {
  RF_ASSIGN_OR_RETURN(const Table table, client.OpenTable("rows"));
  const std::vector<int64_t> ids = AllIds(table);
  const std::vector<int32_t> ones(ids.size() * table.row_elements(), 1);
  while (true) {
    for (int i = 0; i < 8; ++i) table.PushAsync(ids, ones);
    RF_RETURN_IF_ERROR(client.Flush());
  }
}

// Pulls all of "rows" over the network, over and over.
absl::Status Drain(const Client& client) {
  RF_ASSIGN_OR_RETURN(const Table table, client.OpenTable("rows"));
  const std::vector<int64_t> ids = AllIds(table);
  std::vector<int32_t> rows(ids.size() * table.row_elements());
  while (true) {
    RF_RETURN_IF_ERROR(table.Pull(ids, rows));
    Say("pulled");
  }
}

// Before meeting m, each member adds 1 to the keys of groups m and m + 1, so the table grows by one
// group each time.
constexpr int64_t kKeysInGroup = 32;

std::vector<int64_t> KeysOfGroups(int64_t first, int64_t groups) {
  std::vector<int64_t> keys(groups * kKeysInGroup);
  std::iota(keys.begin(), keys.end(), first * kKeysInGroup);
  for (int64_t& key : keys) key = static_cast<int64_t>(key * 0x2545f4914f6cdd1dU);
  return keys;
}

// Checks the groups from `first` on, once all members have pushed for this meeting.
absl::Status CheckKeyedCounters(const Table& table, int64_t first, int64_t meeting, int members) {
  const std::vector<int64_t> keys = KeysOfGroups(first, meeting + 2 - first);
  RF_ASSIGN_OR_RETURN(const std::vector<int64_t> counts, table.Pull<int64_t>(keys));
  for (int64_t at = 0; at < std::ssize(keys); ++at) {
    const int64_t group = first + at / kKeysInGroup;
    const int64_t expected = group == 0 || group > meeting ? members : 2 * members;
    if (counts[at] != expected) {
      return DataLoss("key ", keys[at], " has ", counts[at], ", not ", expected);
    }
  }
  if (first > 0) return absl::OkStatus();
  RF_ASSIGN_OR_RETURN(const int64_t size, table.Size());
  if (size != std::ssize(keys)) return DataLoss("there are ", size, " keys, not ", keys.size());
  return absl::OkStatus();
}

// Adds 1 to the first element of every row of "counters", and to one of its own, and to some keys
// of "keyed", until the file that STOP_FILE names exists. It checks all that it pulls, and at the
// end the sums.
absl::Status Count(const Client& client) {
  const int64_t width = client.world_size() + 1;
  RF_ASSIGN_OR_RETURN(const Table table, client.CreateTable({.name = "counters",
                                                             .dtype = DType::kInt64,
                                                             .shape = {1000, width},
                                                             .push_handler = {"add"}}));
  RF_ASSIGN_OR_RETURN(const Table stop, client.CreateTable({.name = "stop", .shape = {1}}));
  RF_ASSIGN_OR_RETURN(const Table keyed, client.CreateTable({.name = "keyed",
                                                             .dtype = DType::kInt64,
                                                             .shape = {0},
                                                             .push_handler = {"add"},
                                                             .keyed = KeyedOptions()}));
  const std::vector<int64_t> key_ones(2 * kKeysInGroup, 1);
  const std::vector<int64_t> ids = AllIds(table);
  std::vector<int64_t> ones(ids.size() * width);
  for (const int64_t id : ids) ones[id * width] = ones[id * width + client.rank() + 1] = 1;
  const auto check = [&](int column, int64_t expected) -> absl::Status {
    RF_ASSIGN_OR_RETURN(const std::vector<int64_t> rows, table.Pull<int64_t>(ids));
    for (const int64_t id : ids) {
      const int64_t found = rows[id * width + column];
      if (found != expected) return DataLoss("row ", id, " has ", found, ", not ", expected);
    }
    return absl::OkStatus();
  };
  for (int64_t pushes = 0, meeting = 0, stopped = 0; stopped == 0; ++meeting) {
    RF_RETURN_IF_ERROR(keyed.Push(KeysOfGroups(meeting, 2), key_ones));
    for (int round = 0; round < 4; ++round, pushes += 3) {
      table.PushAsync(ids, ones);
      table.PushAsync(ids, ones);
      RF_RETURN_IF_ERROR(table.Push(ids, ones));
      RF_RETURN_IF_ERROR(check(client.rank() + 1, pushes + 3));
    }
    if (client.rank() == 0 && access(GetEnv("STOP_FILE").value_or("").c_str(), F_OK) == 0) {
      RF_RETURN_IF_ERROR(stop.Assign(AllIds(stop), std::vector<float>{1}));
    }
    RF_RETURN_IF_ERROR(client.Barrier());
    RF_RETURN_IF_ERROR(check(0, pushes * client.world_size()));
    RF_ASSIGN_OR_RETURN(stopped, stop.CountNonzero());
    RF_RETURN_IF_ERROR(
        CheckKeyedCounters(keyed, stopped == 0 ? meeting : 0, meeting, client.world_size()));
    RF_RETURN_IF_ERROR(client.Barrier());
    Say(".");
  }
  return absl::OkStatus();
}

// Sums ones without end, as the peer PEER of three. The last word of GROUP is the strategy.
absl::Status Reduce(const Client& client) {
  const std::string name = GetEnv("GROUP").value_or("");
  RF_ASSIGN_OR_RETURN(const Strategy strategy, Strategy::Parse(name.substr(name.rfind(' ') + 1)));
  RF_ASSIGN_OR_RETURN(
      const Group group,
      client.JoinGroup(name, {.nodes = 3,
                              .peers = {std::stoi(GetEnv("PEER").value_or(""))},
                              .node = {.listen = name.find("dial") == std::string::npos}}));
  for (int round = 0;; ++round) {
    std::vector<float> ones(100'000, 1);
    RF_RETURN_IF_ERROR(group.AllReduce(ones, {.strategy = strategy}));
    if (round == 2) Say("reducing");
  }
}

// Averages its rank without end. A round must give all of its group's mean, or change nothing.
absl::Status Average(const Client& client) {
  RF_ASSIGN_OR_RETURN(
      const Averager averager,
      client.MakeAverager(
          "ranks", {.target_size = 4, .window = std::chrono::milliseconds(100), .dimensions = 2}));
  std::vector<double> values(20'000, client.rank());
  while (true) {
    double wanted = values[0];
    const absl::StatusOr<Averaged> averaged =
        averager.Average(values, {.payload = std::to_string(wanted)});
    if (averaged.ok()) {
      wanted = 0;
      for (const Averaged::Member& member : averaged->members)
        wanted += std::stod(member.payload) / averaged->members.size();
    } else if (!absl::IsAborted(averaged.status())) {
      return averaged.status();
    }
    for (const double value : values) {
      if (std::abs(value - wanted) > 1e-5) return DataLoss("it has ", value, ", not ", wanted);
    }
    Say(Cat(averaged.ok() ? "mean " : "still ", values[0]).c_str());
  }
}

// Stays a member, and never comes to a barrier.
absl::Status Idle(const Client& /*client*/) {
  std::this_thread::sleep_for(std::chrono::minutes(5));
  return DeadlineExceeded("nobody ended this actor");
}

absl::Status Act(const std::string& act, const std::string& ip_config) {
  const std::map<std::string, absl::Status (*)(const Client&)> acts = {
      {"add", Add},     {"average", Average}, {"reduce", Reduce}, {"churn", Churn},
      {"count", Count}, {"drain", Drain},     {"idle", Idle}};
  ClientOptions options{.same_host = false};
  if (act == "count") {
    options.same_host = GetEnv("RANK") < "2";
    options.outage_timeout = std::chrono::seconds(60);  // The test checks counts, and not speed.
    options.chunk_bytes = 8 << 10;  // So that a fault comes between the chunks of a push.
  }
  RF_ASSIGN_OR_RETURN(const Client client, Client::Connect(ip_config, options));
  Say("connected");
  return acts.at(act)(client);
}

}  // namespace
}  // namespace rowfleet

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const absl::Status status = rowfleet::Act(argv[1], argv[2]);
  rowfleet::Say(status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
