#pragma once

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

#include "base/ids.h"

namespace rowfleet {

// A set of the local rows below a limit, with one bit for each. Not thread-safe.
class RowSet {
 public:
  // calloc() leaves the zeroing of a large set to the kernel, a page at a time as it is used.
  explicit RowSet(int64_t limit)
      : limit_(limit), words_(static_cast<uint64_t*>(std::calloc(words(), sizeof(uint64_t)))) {
    if (words_ == nullptr) throw std::bad_alloc();
  }

  int64_t limit() const { return limit_; }
  int64_t size() const { return size_; }

  bool Contains(LocalRow row) const { return (words_[Raw(row) / 64] & BitOf(row)) != 0; }

  // Returns whether the row is new to the set.
  bool Insert(LocalRow row) {
    if (Contains(row)) return false;
    words_[Raw(row) / 64] |= BitOf(row);
    ++size_;
    return true;
  }

  void Erase(LocalRow row) {
    if (!Contains(row)) return;
    words_[Raw(row) / 64] &= ~BitOf(row);
    --size_;
  }

  // Also adds all the rows from the limit of `other`, which is no higher, up to this one's. They
  // did not exist for it.
  void InsertAllAndNewer(const RowSet& other) {
    for (int64_t word = 0; other.size_ > 0 && word < other.words(); ++word)
      InsertBits(word, other.words_[word]);
    for (int64_t row = other.limit_; row < limit_; row += 64 - row % 64) {
      const uint64_t below_limit =
          limit_ / 64 > row / 64 ? ~uint64_t{0} : BitOf(LocalRow{limit_}) - 1;
      InsertBits(row / 64, below_limit & ~(BitOf(LocalRow{row}) - 1));
    }
  }

  // The first `most` members that are not below `first`, in ascending order.
  std::vector<LocalRow> From(int64_t first, size_t most) const {
    std::vector<LocalRow> rows;
    uint64_t mask = ~uint64_t{0} << (first % 64);
    for (int64_t word = first / 64; word < words() && rows.size() < most; ++word) {
      for (uint64_t bits = words_[word] & mask; bits != 0 && rows.size() < most; bits &= bits - 1)
        rows.push_back(LocalRow{word * 64 + std::countr_zero(bits)});
      mask = ~uint64_t{0};
    }
    return rows;
  }

 private:
  struct Free {
    void operator()(uint64_t* words) const { std::free(words); }
  };

  static uint64_t BitOf(LocalRow row) { return uint64_t{1} << (Raw(row) % 64); }
  int64_t words() const { return limit_ / 64 + 1; }

  void InsertBits(int64_t word, uint64_t bits) {
    const uint64_t added = bits & ~words_[word];
    if (added == 0) return;
    words_[word] |= added;
    size_ += std::popcount(added);
  }

  int64_t limit_;
  int64_t size_ = 0;
  std::unique_ptr<uint64_t[], Free> words_;
};

}  // namespace rowfleet
