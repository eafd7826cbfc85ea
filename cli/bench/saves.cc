#include "cli/bench/saves.h"

#include <filesystem>
#include <future>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "base/ids.h"
#include "base/status.h"
#include "rowfleet/client.h"

namespace rowfleet {
namespace {

struct PushTimes {
  double per_second;
  double longest_seconds;
};

// Pushes 1,024 random rows at least once, and again until `is_over`.
absl::StatusOr<PushTimes> PushUntil(const Table& table, const std::function<bool()>& is_over) {
  std::mt19937_64 random(RandomId());
  std::vector<int64_t> ids(1024);
  const std::vector<float> rows(ids.size() * table.row_elements(), 1.0F);
  const Time began = Clock::now();
  double pushes = 0;
  double longest = 0;
  do {
    for (int64_t& id : ids) id = static_cast<int64_t>(random() % table.rows());
    const Time start = Clock::now();
    RF_RETURN_IF_ERROR(table.Push(ids, rows));
    longest = std::max(longest, ToSeconds(Clock::now() - start));
    ++pushes;
  } while (!is_over());
  return PushTimes{pushes / ToSeconds(Clock::now() - began), longest};
}

absl::StatusOr<uint64_t> BytesSavedAfterOnePercent(const Client& client, const Table& table) {
  RF_RETURN_IF_ERROR(client.SaveCheckpoint().status());
  std::vector<int64_t> ids;
  for (int64_t id = 0; id < table.rows(); id += 100) ids.push_back(id);
  RF_RETURN_IF_ERROR(table.Push(ids, std::vector<float>(ids.size() * table.row_elements(), 1.0F)));
  RF_ASSIGN_OR_RETURN(const Checkpoint increment, client.SaveCheckpoint({.incremental = true}));
  return increment.bytes;
}

}  // namespace

absl::StatusOr<BenchReport::Save> MeasureSave(const BenchFlags& flags, int64_t rows) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path folder =
      fs::temp_directory_path(error) / Cat("rowfleet-bench-", absl::Hex(RandomId()));
  if (error || !fs::create_directory(folder, error))
    return FailedPrecondition("cannot make a folder in TMPDIR to save into: ", error.message());
  const absl::Cleanup remove = [&] { fs::remove_all(folder, error); };

  RF_ASSIGN_OR_RETURN(
      const BenchFleet fleet,
      BenchFleet::Start(1, 2, flags.fleet,
                        {"--checkpoint-dir=" + folder.string(), "--keep-checkpoints=1"}));
  RF_ASSIGN_OR_RETURN(const ClientOptions options, flags.fleet.ForObserver());
  RF_ASSIGN_OR_RETURN(const Client pusher, Client::Connect(fleet.config(), options));
  RF_ASSIGN_OR_RETURN(const Client saver, Client::Connect(fleet.config(), options));
  RF_ASSIGN_OR_RETURN(const Table table, pusher.CreateTable({.name = "bench",
                                                             .shape = {rows, flags.width},
                                                             .initializer = Uniform{0, 1},
                                                             .push_handler = {"add"}}));
  const Time began = Clock::now();
  RF_ASSIGN_OR_RETURN(const PushTimes usual, PushUntil(table, [&] {
                        return ToSeconds(Clock::now() - began) >= flags.seconds;
                      }));

  const Time save_began = Clock::now();
  auto save = std::async(std::launch::async, [&] { return saver.SaveCheckpoint(); });
  RF_ASSIGN_OR_RETURN(const PushTimes during, PushUntil(table, [&] {
                        return save.wait_for(Duration(0)) == std::future_status::ready;
                      }));
  const double seconds = ToSeconds(Clock::now() - save_began);
  RF_ASSIGN_OR_RETURN(const Checkpoint whole, save.get());
  RF_ASSIGN_OR_RETURN(const uint64_t increment_bytes, BytesSavedAfterOnePercent(saver, table));
  return BenchReport::Save{.bytes = whole.bytes,
                           .seconds = seconds,
                           .longest_push_seconds = during.longest_seconds,
                           .push_rate_kept = during.per_second / usual.per_second,
                           .increment_bytes = increment_bytes};
}

}  // namespace rowfleet
