// Writes that a shard applies together, on many threads, against the same ones applied singly.
#include <list>
#include <random>

#include "server/storage/shard.h"
#include "server/storage/table_builder.h"
#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

constexpr int64_t kShardRows = 300;
constexpr int64_t kShardWidth = 512;

class LoneShard {
 public:
  explicit LoneShard(int threads)
      : server_{{.fleet = {.servers = {{"127.0.0.1", 1}}}, .threads = threads}} {
    const Event never;
    const TableBuilder builder{{server_, Generation{1}, never}};
    for (const char* handler : {"add", "adam", "row = row * 0.5 + value", "adagrad"}) {
      TableSpec spec{.name = Cat("t", tables_.size()),
                     .shape = {kShardRows, kShardWidth},
                     .push_handler = {handler}};
      if (tables_.size() == 3) {
        spec.shape[0] = 0;
        spec.keyed = {.capacity = kShardRows / 2};
      }
      tables_.push_back(Must(builder.Create(TableId{tables_.size() + 1}, spec,
                                            Must(shard_.PolicyFor(spec)), nullptr)));
      shard_.Apply(PutTable{tables_.back()});
    }
  }

  Shard& shard() { return shard_; }
  const ShardTable& table(size_t index) const { return *tables_[index]; }

  std::vector<std::byte> Bits() const {
    std::vector<std::byte> bits;
    for (const Shard::TablePtr& table : tables_) {
      for (ArrayIndex array = 0; array < table->store->arrays().size(); ++array) {
        EXPECT_OK(table->store->Scan(array, {0, table->store->size()}, [&](auto rows) {
          bits.insert(bits.end(), rows.begin(), rows.end());
          return absl::OkStatus();
        }));
      }
    }
    return bits;
  }

 private:
  ServerContext server_;
  Shard shard_{1, server_.pool};
  std::vector<Shard::TablePtr> tables_;
};

// Pushes, assigns and erases of a few clients, among them retries, stale ones, and a client's
// death.
class RandomWrites {
 public:
  RandomWrites(uint64_t seed, const LoneShard& model) : random_(seed) {
    for (float& value : noise_) value = std::normal_distribution<float>()(random_);
    for (uint64_t sequence = 1; sequence <= 200; ++sequence) {
      if (sequence == 150)
        mutations_.emplace_back(LiveClients{ClientId{4}, {ClientId{1}, ClientId{2}}});
      const bool repeats = random_() % 10 == 0 && sequence > 1;
      Mutation next = repeats ? mutations_[random_() % mutations_.size()]
                              : Mutation(Write(model.table(random_() % 4), sequence));
      mutations_.push_back(std::move(next));
    }
  }

  const std::vector<Mutation>& mutations() const { return mutations_; }

 private:
  struct Rows {
    std::vector<int64_t> ids;
    std::vector<LocalRow> rows;
    std::vector<const std::byte*> values;
  };

  WriteRows Write(const ShardTable& table, uint64_t sequence) {
    Rows& own = rows_.emplace_back();
    for (uint64_t count = random_() % 40; count > 0; --count) {
      own.ids.push_back(static_cast<int64_t>(random_() % kShardRows));
      own.values.push_back(reinterpret_cast<const std::byte*>(&noise_[random_() % kShardWidth]));
    }
    own.rows = Must(table.store->Resolve(own.ids));
    using Route = WriteRows::Route;
    Route route = random_() % 8 == 0 ? Route::kAssign : Route::kThroughHandler;
    if (table.spec.keyed && random_() % 8 == 0) route = Route::kErase;
    return {.id = {ClientId{1 + random_() % 3}, sequence, 0, table.id},
            .acknowledged = sequence - std::min(sequence, random_() % 20),
            .row_bytes = kShardWidth * sizeof(float),
            .route = route,
            .learning_rate = random_() % 8 == 0 ? std::optional(0.5) : std::nullopt,
            .pushed = {own.ids, own.rows, own.values}};
  }

  std::mt19937_64 random_;
  Floats noise_ = Floats(2 * kShardWidth);
  std::list<Rows> rows_;
  std::vector<Mutation> mutations_;
};

TEST(AShardsBatch, GivesTheBitsAndTheErrorsOfOneWriteAtATime) {
  for (const int threads : {1, 2, 5}) {
    LoneShard singly(1);
    LoneShard together(threads);
    const RandomWrites writes(threads, singly);
    std::vector<Shard::Change> changes;
    for (const Mutation& mutation : writes.mutations()) changes.push_back({&mutation});
    std::vector<Shard::Change*> batch;
    for (Shard::Change& change : changes) {
      batch.push_back(&change);
      if (batch.size() == 70) together.shard().ApplyAll(std::exchange(batch, {}));
    }
    together.shard().ApplyAll(batch);
    int refused = 0;
    for (const Shard::Change& change : changes) {
      EXPECT_EQ(change.applied.status, singly.shard().Apply(*change.mutation).status);
      refused += change.applied.status.ok() ? 0 : 1;
    }
    EXPECT_GT(refused, 0);
    EXPECT_LT(refused, 50);
    EXPECT_TRUE(together.Bits() == singly.Bits()) << threads << " threads";
  }
}

}  // namespace
}  // namespace rowfleet
