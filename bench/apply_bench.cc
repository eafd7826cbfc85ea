// Measures the apply path alone: a backup's work on a queue of small pushes, from the bytes of
// their log entries to the rows, with no network.
//
//   apply_bench [THREADS...]   by default 1, 2, 4... up to this host's cores
#include <cstdio>
#include <random>

#include "base/system_memory.h"
#include "cli/bench/interleaved_timer.h"
#include "rowfleet/v1/state.pb.h"
#include "server/replica/replica_state_machine.h"
#include "server/storage/table_builder.h"

namespace rowfleet {
namespace {

constexpr int64_t kRows = 1'000'000;  // In all tables together.
constexpr int64_t kWidth = 128;
constexpr int kClients = 256;
constexpr int kTurns = 9;

struct Workload {
  const char* name;
  const char* push_handler;
  size_t rows;  // In each push.
  int tables = 1;
  bool keyed = false;
};

constexpr Workload kWorkloads[] = {{"add, 1 row", "add", 1},
                                   {"add, 16 rows", "add", 16},
                                   {"add, 128 rows", "add", 128},
                                   {"adam, 16 rows", "adam", 16},
                                   {"adam, 128 rows", "adam", 128},
                                   {"adam, 16 rows, 26 tables", "adam", 16, 26},
                                   {"the same, keyed", "adam", 16, 26, true}};

// One copy of a partition, with so many threads.
struct Copy {
  explicit Copy(int threads)
      : server{{.fleet = {.servers = {{"127.0.0.1", 1}}}, .threads = threads}} {}

  ServerContext server;
  ReplicaStateMachine state{server, Generation{1}};
};

// The copies share the tables, so each works on the same memory.
absl::Status MakeTables(const Workload& workload, std::span<const std::unique_ptr<Copy>> copies) {
  const Event never;
  const TableBuilder builder{{copies[0]->server, Generation{1}, never}};
  for (int id = 1; id <= workload.tables; ++id) {
    TableSpec spec{.name = Cat("table", id),
                   .shape = {workload.keyed ? 0 : kRows / workload.tables, kWidth},
                   .push_handler = {workload.push_handler}};
    if (workload.keyed) spec.keyed.emplace();
    RF_ASSIGN_OR_RETURN(const Policy policy, copies[0]->state.shard().PolicyFor(spec));
    RF_ASSIGN_OR_RETURN(const Shard::TablePtr table,
                        builder.Create(static_cast<TableId>(id), spec, policy, nullptr));
    for (const auto& copy : copies) copy->state.shard().Apply(PutTable{table});
  }
  return absl::OkStatus();
}

// As many pushes as the log hands over at once.
std::vector<LogPayload> MakeQueue(const Workload& workload, std::mt19937_64& random,
                                  uint64_t& sequence) {
  const int64_t ids_in_table = (workload.keyed ? kRows / 10 : kRows) / workload.tables;
  std::vector<int64_t> ids(workload.rows);
  std::vector<float> values(workload.rows * kWidth);
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
  std::vector<LogPayload> queue;
  for (size_t bytes = 0; bytes < StateMachine::kBatchBytes; bytes += queue.back().bytes()) {
    v1::LogEntry entry;
    v1::RowsRequest::Header& header = *entry.mutable_write()->mutable_header();
    header.set_operation(v1::RowsRequest::OPERATION_PUSH);
    header.set_table_id(1 + random() % workload.tables);
    header.set_client_id(1 + random() % kClients);
    header.set_sequence(++sequence);
    header.set_acknowledged(sequence);
    for (int64_t& id : ids) id = static_cast<int64_t>(random() % ids_in_table);
    LogPayload& payload = queue.emplace_back();
    payload.Add(entry);
    payload.AddCopy<int64_t>(ids);
    payload.AddCopy<float>(values);
  }
  return queue;
}

// The median rows a second for each number of threads. They take turns.
absl::StatusOr<std::vector<double>> Race(const Workload& workload, std::span<const int> threads) {
  std::vector<std::unique_ptr<Copy>> copies;
  for (const int count : threads) copies.push_back(std::make_unique<Copy>(count));
  RF_RETURN_IF_ERROR(MakeTables(workload, copies));
  std::mt19937_64 random(1);
  uint64_t sequence = 0;
  std::vector<std::vector<double>> rates(copies.size());
  for (size_t turn = 0; turn < kTurns * copies.size(); ++turn) {
    // A busy server's threads are awake, so several batches follow each other.
    std::vector<std::vector<LogPayload>> queues(16);
    size_t rows = 0;
    for (auto& queue : queues)
      rows += (queue = MakeQueue(workload, random, sequence)).size() * workload.rows;
    const Time start = Clock::now();
    for (const std::vector<LogPayload>& queue : queues) {
      std::vector<const LogPayload*> entries;
      entries.reserve(queue.size());
      for (const LogPayload& payload : queue) entries.push_back(&payload);
      for (const StateMachine::Result& result : copies[turn % copies.size()]->state.Apply(entries))
        RF_RETURN_IF_ERROR(result.status);
    }
    rates[turn % copies.size()].push_back(static_cast<double>(rows) /
                                          ToSeconds(Clock::now() - start));
  }
  while (!copies.empty()) copies.pop_back();  // The first holds the tables' memory.
  std::vector<double> medians(rates.size());
  std::ranges::transform(rates, medians.begin(), Median);
  return medians;
}

absl::Status Main(std::span<char*> arguments) {
  LimitMallocArenas();
  std::vector<int> threads;
  for (const char* argument : arguments) {
    const int64_t count = ParseInteger(argument).value_or(0);
    if (count < 1 || count > 4096) return InvalidArgument("usage: apply_bench [THREADS...]");
    threads.push_back(static_cast<int>(count));
  }
  for (int count = 1; arguments.empty() && count <= UsableCores(); count *= 2)
    threads.push_back(count);
  std::printf("Millions of rows a second, of %ld x %ld float32, %d cores here; medians\n\n%-26s",
              kRows, kWidth, UsableCores(), "threads");
  for (const int count : threads) std::printf("%7d", count);
  std::puts("  last / first");
  for (const Workload& workload : kWorkloads) {
    RF_ASSIGN_OR_RETURN(const std::vector<double> rates, Race(workload, threads));
    std::printf("%-26s", workload.name);
    for (const double rate : rates) std::printf("%7.2f", rate / 1e6);
    std::printf("%14.2f\n", rates.back() / rates.front());
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace rowfleet

int main(int argc, char** argv) {
  const absl::Status status = rowfleet::Main({argv + 1, argv + argc});
  if (!status.ok()) std::fprintf(stderr, "%s\n", rowfleet::MessageOf(status).c_str());
  return status.ok() ? 0 : 1;
}
