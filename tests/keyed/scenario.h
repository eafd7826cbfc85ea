// Seeded random calls on a keyed table, each checked against the model.
#pragma once

#include <array>
#include <random>

#include "net/rpc/typed_call.h"
#include "rowfleet/plugin.h"
#include "tests/keyed/model.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {

// A scenario's fleet needs this, for one of the model's handlers.
inline std::string ExamplePluginFlag() { return "--plugin=" + Built("../lib/example_plugin.so"); }

// A different key for each number. The first four are extremes, and half of the rest are multiples
// of 2^32.
inline int64_t NthKey(uint64_t number) {
  constexpr std::array<int64_t, 4> kExtremes = {0, -1, INT64_MIN, INT64_MAX};
  if (number < kExtremes.size()) return kExtremes[number];
  return static_cast<int64_t>(number % 2 == 0 ? number << 32 : number * 0x2545f4914f6cdd1dU);
}

inline IdList NthKeys(int64_t count, int64_t first = 0) {
  IdList keys = Iota(count, first);
  for (int64_t& key : keys) key = NthKey(key);
  return keys;
}

inline std::vector<uint8_t> FoundIn(const Table& table, const IdList& keys) {
  std::vector<uint8_t> found(keys.size(), 2);
  EXPECT_OK(table.Contains(keys, {found.data(), DType::kBool, {std::ssize(keys)}}));
  return found;
}

// The sums of what the primaries report of a table.
inline v1::Readings::Keys KeyReadingsOf(const FleetConfig& fleet, const std::string& name) {
  v1::Readings::Keys sums;
  for (int partition = 0; partition < fleet.partitions(); ++partition) {
    Poller poller;
    Channel channel(poller, fleet.servers[PrimaryOf(fleet, partition)], {});
    const v1::Readings readings =
        Must(Invoke(channel, methods::kRead, {v1::ReadingsRequest()}, {After(kPatience)}));
    for (const v1::Readings::Table& table : readings.tables()) {
      if (table.name() != name) continue;
      sums.set_keys(sums.keys() + table.keys().keys());
      sums.set_admissions(sums.admissions() + table.keys().admissions());
      sums.set_evictions(sums.evictions() + table.keys().evictions());
      sums.set_expirations(sums.expirations() + table.keys().expirations());
    }
  }
  return sums;
}

// It makes the table. Each call goes through one of two clients, of which one uses only the
// network. For one thread at a time.
class DictionaryScenario {
 public:
  DictionaryScenario(const FleetConfig& fleet, const TableSpec& spec, uint64_t seed)
      : fleet_(fleet), model_(spec, fleet.partitions()), random_(seed) {
    for (const bool same_host : {false, true}) {
      clients_.push_back(
          Must(Client::Connect(fleet, {.same_host = same_host, .outage_timeout = kPatience})));
      tables_.push_back(Must(
          clients_.back().CreateTable(spec, same_host ? IfExists::kAttach : IfExists::kReplace)));
    }
  }

  const DictionaryModel& model() const { return model_; }

  // Assigns to the first `count` keys.
  void Fill(int64_t count) {
    for (int64_t first = 0; first < count; first += kMostKeys) {
      const IdList keys = NthKeys(std::min(kMostKeys, count - first), first);
      const Floats values = RandomValues(keys);
      ASSERT_OK(tables_[0].Assign(keys, values));
      model_.Assign(keys, values);
    }
  }

  void ChangeHandler() {
    const std::vector<Handler> handlers = DictionaryModel::Handlers();
    const Handler& handler = handlers[++handler_changes_ % handlers.size()];
    ASSERT_OK(tables_[0].SetPushHandler(handler));
    model_.SetHandler(handler.name);
  }

  // One write and one read, among the first `universe` keys.
  void Step(uint64_t universe) {
    const IdList keys = RandomKeys(universe);
    Write(keys);
    Read(random_() % 2 == 0 ? keys : RandomKeys(universe));
  }

  // Compares every key, row and state, and the servers' counters. The fleet must be whole.
  void CheckAll() {
    IdList seen;
    const auto visit = [&](Ids piece, const TensorView& rows) {
      const IdList keys(piece.begin(), piece.end());
      EXPECT_LE(keys.size(), 97);
      EXPECT_TRUE(std::ranges::equal(ElementsOf<float>(rows), model_.Pull(keys, Missing::kZeros)));
      seen.insert(seen.end(), keys.begin(), keys.end());
      return absl::OkStatus();
    };
    ASSERT_OK(tables_[random_() % 2].Scan(visit, {.piece_keys = 97, .with_rows = true}));
    std::ranges::sort(seen);
    IdList expected;
    for (const auto& entry : model_.records()) expected.push_back(entry.first);
    ASSERT_EQ(seen, expected);
    CheckState(tables_[0], seen);
    const v1::Readings::Keys readings = KeyReadingsOf(fleet_, tables_[0].name());
    EXPECT_EQ(readings.keys(), seen.size());
    EXPECT_EQ(readings.admissions(), model_.admissions());
    EXPECT_EQ(readings.evictions(), model_.evictions());
  }

 private:
  static constexpr int64_t kMostKeys = 120;

  IdList RandomKeys(uint64_t universe) {
    IdList keys(random_() % (random_() % 4 == 0 ? 3 : kMostKeys));
    const uint64_t spread = random_() % 5 == 0 ? 6 : universe;
    for (int64_t& key : keys) key = NthKey(random_() % spread);
    return keys;
  }

  // None is negative, as they may be assigned to Adagrad's sums.
  Floats RandomValues(const IdList& keys) {
    Floats values(keys.size() * tables_[0].row_elements());
    for (float& value : values) value = static_cast<float>(random_() % 100) / 7;
    return values;
  }

  void Write(IdList keys) {
    const size_t path = random_() % 2;
    const Table& table = tables_[path];
    const uint64_t kind = random_() % 10;
    if (kind == 0) {
      keys.resize(keys.size() / 2);
      ASSERT_OK(table.Erase(keys));
      return model_.Erase(keys);
    }
    const Floats values = RandomValues(keys);
    if (kind == 1) {
      ASSERT_OK(table.Assign(keys, values));
      return model_.Assign(keys, values);
    }
    if (kind == 2 && !model_.state_name().empty()) {
      ASSERT_OK(Must(table.State(model_.state_name())).Assign(keys, values));
      return model_.Assign(keys, values, &DictionaryModel::Record::state);
    }
    if (kind > 4) {
      ASSERT_OK(kind == 5 ? table.PushAsync(keys, values).Wait() : table.Push(keys, values));
      return model_.Push(keys, values);
    }
    Floats before(values.size(), -1);
    Floats after(values.size(), -1);
    ASSERT_OK(clients_[path].Run(Batch()
                                     .Pull(table, keys, before)
                                     .Push(table, keys, values)
                                     .Read(table.WithMissing(Missing::kZeros), keys, after)));
    ASSERT_EQ(before, model_.Pull(keys, Missing::kInitial));
    model_.Push(keys, values);
    ASSERT_EQ(after, model_.Pull(keys, Missing::kZeros));
  }

  void Read(const IdList& keys) {
    const Missing missing = random_() % 2 == 0 ? Missing::kInitial : Missing::kZeros;
    const Table table = tables_[random_() % 2].WithMissing(missing);
    const Floats expected = model_.Pull(keys, missing);
    Floats out(expected.size(), -1);
    switch (random_() % 6) {
      case 0:
        return CheckState(table, keys);
      case 1:
        return CheckPooled(table, keys, expected);
      case 2: {
        const std::vector<uint8_t> found = FoundIn(table, keys);
        for (size_t at = 0; at < keys.size(); ++at) {
          ASSERT_EQ(found[at], model_.records().count(keys[at])) << "key " << keys[at];
        }
        ASSERT_EQ(Must(table.Size()), model_.records().size());
        return;
      }
      case 3:
        ASSERT_OK(table.ReadAsync(keys, out).Wait());
        break;
      default:
        ASSERT_OK(table.Pull(keys, out));
    }
    ASSERT_EQ(out, expected);
  }

  void CheckState(const Table& table, const IdList& keys) const {
    if (model_.state_name().empty()) return;
    Floats out(keys.size() * table.row_elements(), -1);
    ASSERT_OK(Must(table.State(model_.state_name())).Read(keys, out));
    ASSERT_EQ(out, model_.Pull(keys, Missing::kZeros, &DictionaryModel::Record::state));
  }

  // In bags of two, whose sums do not depend on the order.
  static void CheckPooled(const Table& table, const IdList& keys, const Floats& rows) {
    const size_t width = table.row_elements();
    IdList offsets = Iota((std::ssize(keys) + 1) / 2);
    for (int64_t& offset : offsets) offset *= 2;
    Floats expected(offsets.size() * width);
    for (size_t at = 0; at < rows.size(); ++at) {
      expected[at / width / 2 * width + at % width] += rows[at];
    }
    Floats out(expected.size(), -1);
    ASSERT_OK(table.PullPooled({keys, offsets}, out));
    ASSERT_EQ(out, expected);
  }

  const FleetConfig fleet_;
  DictionaryModel model_;
  std::mt19937_64 random_;
  size_t handler_changes_ = 0;
  std::vector<Client> clients_;
  std::vector<Table> tables_;
};

// Runs a scenario on a new table, with each of the model's handlers in turn.
inline void ExpectLikeADictionary(const FleetConfig& fleet, const KeyedOptions& keyed,
                                  const std::string& device = "") {
  constexpr int kSteps = kSanitized ? 60 : 200;
  SCOPED_TRACE(Cat("capacity ", keyed.capacity.value_or(0), ", admit_after ", keyed.admit_after,
                   ", evict ", static_cast<int>(keyed.evict)));
  DictionaryScenario scenario(fleet,
                              {.name = "t",
                               .shape = {0, 5},
                               .initializer = Normal{.seed = 3},
                               .push_handler = {"add"},
                               .device = device,
                               .keyed = keyed},
                              keyed.capacity.value_or(0) + keyed.admit_after);
  for (int step = 1; step <= kSteps && !::testing::Test::HasFailure(); ++step) {
    SCOPED_TRACE(Cat("step ", step));
    scenario.Step(200 + 4 * step);
    if (step % (kSteps / 5) != 0) continue;
    scenario.CheckAll();
    scenario.ChangeHandler();
  }
  EXPECT_EQ(scenario.model().evictions() > 0, keyed.capacity.has_value());
}

}  // namespace rowfleet
