#include "kernels/key_index.h"

#include <sys/mman.h>
#include <unistd.h>

#include <future>
#include <random>
#include <unordered_map>

#include "base/unique_fd.h"
#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

// An index in which each element of a row is its key. The reader has a mapping of its own, as a
// client does.
class KeyIndexes : public ::testing::Test {
 protected:
  static constexpr int64_t kSlots = kSanitized ? 20'000 : 60'000;
  static constexpr size_t kWidth = 8;
  static constexpr size_t kRowBytes = kWidth * sizeof(int64_t);

  ~KeyIndexes() override {
    for (std::byte* memory : {writable_, readable_}) munmap(memory, bytes_);
  }

  std::byte* Map(int protection) const {
    EXPECT_EQ(ftruncate(file_.get(), static_cast<off_t>(bytes_)), 0);
    return static_cast<std::byte*>(mmap(nullptr, bytes_, protection, MAP_SHARED, file_.get(), 0));
  }

  KeyIndex OpenReader() {
    const std::optional<KeyIndex> reader =
        KeyIndex::Open({readable_, bytes_}, kRowBytes, versions_);
    if (!reader) throw std::runtime_error("the index cannot be opened");
    return *reader;
  }

  void Add(int64_t key) {
    if (slots_.contains(key)) return;
    if (free_.empty()) free_.push_back(LocalRow{std::ssize(slots_)});
    const LocalRow slot = slots_[key] = free_.back();
    free_.pop_back();
    std::fill_n(reinterpret_cast<int64_t*>(index_.rows()) + Raw(slot) * kWidth, kWidth, key);
    const KeyRecord record{key, 1};
    index_.Reserve(std::ssize(slots_));
    index_.Insert({&slot, 1}, {&record, 1});
  }

  void Remove(int64_t key) {
    const auto found = slots_.find(key);
    if (found == slots_.end()) return;
    index_.Remove(found->second);
    free_.push_back(found->second);
    slots_.erase(found);
  }

  // Whether each key has a row, which must be its own.
  static std::vector<bool> GatherOwnRows(const KeyIndex& reader, const IdList& keys) {
    IdList rows(keys.size() * kWidth);
    std::vector<Position> missing;
    while (!reader.Gather(reader.rows(), kRowBytes, keys, {},
                          reinterpret_cast<std::byte*>(rows.data()), missing)) {
      missing.clear();
    }
    std::vector<bool> found(keys.size(), true);
    for (const Position at : missing) found[at] = false;
    size_t wrong = 0;
    for (size_t at = 0; at < rows.size(); ++at) {
      if (found[at / kWidth] && rows[at] != keys[at / kWidth]) ++wrong;
    }
    EXPECT_EQ(wrong, 0);
    return found;
  }

  const size_t bytes_ = KeyIndex::Layout::For(kSlots, kRowBytes).bytes;
  const UniqueFd file_{memfd_create("key_index_test", MFD_CLOEXEC)};
  std::byte* const writable_ = Map(PROT_READ | PROT_WRITE);
  std::byte* const readable_ = Map(PROT_READ);
  RowVersions versions_;
  KeyIndex index_ = KeyIndex::Create(writable_, kSlots, kRowBytes, versions_);
  std::unordered_map<int64_t, LocalRow> slots_;
  std::vector<LocalRow> free_;
};

TEST_F(KeyIndexes, AgreeWithAMapThroughSplitsAndRemovals) {
  IdList keys = {-1, INT64_MIN, INT64_MAX};
  for (int64_t i = 0; std::ssize(keys) < kSlots; ++i) keys.push_back(i % 2 == 0 ? i << 32 : i);
  const KeyIndex reader = OpenReader();
  std::mt19937 random(1);
  // In eighths. The index grows, churns, shrinks, and at last has every key.
  for (const unsigned adds : {7, 4, 1, 8}) {
    for (const int64_t key : keys) random() % 8 < adds ? Add(key) : Remove(key);
    std::vector<LocalRow> slots(keys.size());
    ASSERT_TRUE(reader.Find(keys, slots));
    const std::vector<bool> found = GatherOwnRows(reader, keys);
    for (size_t at = 0; at < keys.size(); ++at) {
      const auto expected = slots_.find(keys[at]);
      ASSERT_TRUE(slots[at] == (expected == slots_.end() ? kNoSlot : expected->second)) << keys[at];
      ASSERT_EQ(found[at], expected != slots_.end()) << keys[at];
    }

    IdList listed;
    IdList rows(kSlots * kWidth);
    ASSERT_TRUE(reader.CopySlots(reader.rows(), kRowBytes, 0, kSlots,
                                 reinterpret_cast<std::byte*>(rows.data()), listed));
    ASSERT_EQ(listed.size(), slots_.size());
    for (size_t at = 0; at < listed.size(); ++at) {
      ASSERT_TRUE(slots_.contains(listed[at]) && rows[at * kWidth] == listed[at]) << listed[at];
    }
  }
}

// The steady keys are below 0. A few hundred others keep taking each other's slots.
TEST_F(KeyIndexes, NeverHideASteadyKeyFromAReaderNorGiveItAnothersRow) {
  constexpr int64_t kSteady = 300;
  const IdList keys = Iota(2 * kSteady, -kSteady);
  for (const int64_t key : keys) Add(key);
  const KeyIndex reader = OpenReader();
  std::atomic<int> passes = 0;
  std::atomic<bool> stop = false;
  auto reading = std::async(std::launch::async, [&] {
    for (; !stop; ++passes) {
      const std::vector<bool> found = GatherOwnRows(reader, keys);
      EXPECT_EQ(std::count(found.begin(), found.begin() + kSteady, true), kSteady);
    }
  });
  std::mt19937 random(1);
  for (int64_t key = kSteady; (key < kSlots - kSteady || passes < 100) && !HasFailure(); ++key) {
    Remove(static_cast<int64_t>(random() % kSteady));
    Add(static_cast<int64_t>(random() % kSteady));
    if (key < kSlots - kSteady) Add(key);
  }
  stop = true;
  reading.get();
}

TEST_F(KeyIndexes, AreNotOpenedFromMemoryOfAnotherShape) {
  EXPECT_FALSE(KeyIndex::Open({readable_, bytes_ / 2}, kRowBytes, versions_));
  EXPECT_FALSE(KeyIndex::Open({readable_, bytes_}, 100 * kRowBytes, versions_));
  EXPECT_FALSE(KeyIndex::Open({readable_, 8}, kRowBytes, versions_));
}

}  // namespace
}  // namespace rowfleet
