// The nodes of one type: from the ids or names in the user's files to the numbers 0, 1, 2 and so
// on.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "partition/graph/job.h"

namespace rowfleet {

// It is used in three steps. Parse() turns cells into ids, which for names are made up. Add() is
// told each id that occurs. After one of the Number*() calls, NumberOf() gives each id's number.
class NodeSet {
 public:
  // `job` must outlive this object.
  NodeSet(const PartitionJob& job, bool is_named) : job_(&job), is_named_(is_named) {}

  // Whether a cell can only be a name: it is text, or a number too long for an id.
  static bool NeedsNames(std::string_view cell);

  bool is_named() const { return is_named_; }
  absl::StatusOr<int64_t> Parse(std::string_view cell);
  // The same, but it makes up no id for a new name.
  std::optional<int64_t> Find(std::string_view cell) const;

  // Ids below `dense_limit` take one bit each, and others far more.
  void ExpectIdsBelow(int64_t dense_limit);
  absl::Status Add(int64_t id);
  bool Has(int64_t id) const;
  int64_t occurring() const { return occurring_; }
  int64_t lowest() const { return lowest_; }
  int64_t highest() const { return highest_; }

  // The nodes are `count` ids from `first` on.
  void NumberRange(int64_t first, int64_t count);
  // The nodes are the ids that occur, in ascending order.
  absl::Status NumberOccurring();
  // The names with these ids come first, and the others follow as they first occurred.
  void NumberNames(const std::vector<int64_t>& leading);

  int64_t count() const { return count_; }
  int64_t NumberOf(int64_t id) const {
    return is_named_ ? order_[id] : (ids_.empty() ? id - first_ : numbers_.find(id)->second);
  }
  // Frees what only the reading needs, after which just the methods below may be called.
  void EndReading();

  // Whether each node's id is its number. A name's is.
  bool is_plain() const { return ids_.empty() && first_ == 0; }
  int64_t IdOf(int64_t number) const { return ids_.empty() ? first_ + number : ids_[number]; }
  const std::deque<std::string>& names() const { return names_; }  // By number.
  uint64_t bytes() const { return ids_.size() * sizeof(int64_t) + name_bytes_; }

 private:
  const PartitionJob* job_;
  bool is_named_;

  std::deque<std::string> names_;
  absl::flat_hash_map<std::string_view, int64_t> ids_by_name_;
  uint64_t name_bytes_ = 0;
  std::vector<int64_t> order_;  // For names: the number of each id.

  std::vector<bool> small_ids_;
  absl::flat_hash_set<int64_t> large_ids_;
  int64_t occurring_ = 0;
  int64_t lowest_ = INT64_MAX;
  int64_t highest_ = -1;

  int64_t first_ = 0;
  int64_t count_ = 0;
  std::vector<int64_t> ids_;  // By number, unless the ids are a range.
  absl::flat_hash_map<int64_t, int64_t> numbers_;
};

}  // namespace rowfleet
