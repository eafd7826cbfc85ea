// What a keyed table should do, as plain dictionaries. It shares only the initializers and the
// placing of keys with the product.
#pragma once

#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "kernels/initialize.h"
#include "rowfleet/table.h"
#include "tests/support/matchers.h"

namespace rowfleet {

// For float32 tables. Each write must fit in one chunk for each partition.
class DictionaryModel {
 public:
  struct Record {
    Floats row;
    Floats state;
    int writes = 0;
    int64_t tick = 0;
  };

  // The push handlers that it knows. The last is the example plugin's, and here only subtracts.
  static std::vector<Handler> Handlers() {
    return {{"add"},
            {"adagrad"},
            {"seen = seen + value; row = row - seen"},
            {"clipped_sgd", {{"lr", 1}, {"max_norm", 1e30}}, Repeats::kSum}};
  }

  DictionaryModel(const TableSpec& spec, int partitions)
      : options_(spec.keyed.value_or(KeyedOptions())),
        initializer_(spec.initializer),
        width_(RowElements(spec.shape)),
        policy_(Must(Policy::Hashed(partitions))),
        handler_(spec.push_handler.name),
        victims_(partitions) {}

  const std::map<int64_t, Record>& records() const { return records_; }
  uint64_t admissions() const { return admissions_; }
  uint64_t evictions() const { return evictions_; }

  // Empty if the handler keeps no state.
  std::string state_name() const {
    if (handler_ == "adagrad") return "sum";
    return handler_.starts_with("seen") ? "seen" : "";
  }

  void SetHandler(const std::string& name) {
    if (std::exchange(handler_, name) == name) return;
    for (auto& entry : records_) entry.second.state.assign(width_, 0);
  }

  void Push(const IdList& keys, const Floats& values) {
    const bool adds = handler_ == "add";
    const bool is_adagrad = handler_ == "adagrad";
    const bool subtracts = handler_ == "clipped_sgd";
    Write(keys, options_.admit_after, [&](Record& record, const std::vector<size_t>& positions) {
      for (size_t column = 0; column < width_; ++column) {
        float& row = record.row[column];
        float& state = record.state[column];
        float sum = 0;
        for (const size_t at : positions) {
          (adds ? row : sum) += values[at * width_ + column];
        }
        if (is_adagrad) {
          state += sum * sum;
          row -= 0.01F * (sum / (std::sqrt(state) + 1e-10F));
        } else if (subtracts) {
          row -= sum;
        } else if (!adds) {
          state += sum;
          row -= state;
        }
      }
    });
  }

  void Assign(const IdList& keys, const Floats& values, Floats Record::*array = &Record::row) {
    Write(keys, 1, [&](Record& record, const std::vector<size_t>& positions) {
      std::copy_n(&values[positions.back() * width_], width_, (record.*array).begin());
    });
  }

  void Erase(const IdList& keys) {
    for (const int64_t key : keys) {
      if (!records_.contains(key)) continue;
      victims_[policy_.Locate(key).partition].erase(RankOf(key));
      records_.erase(key);
    }
  }

  Floats Pull(const IdList& keys, Missing missing, Floats Record::*array = &Record::row) const {
    Floats out;
    for (const int64_t key : keys) {
      const auto found = records_.find(key);
      const Floats row = found != records_.end()      ? found->second.*array
                         : missing == Missing::kZeros ? Floats(width_)
                                                      : InitialRow(key);
      out.insert(out.end(), row.begin(), row.end());
    }
    return out;
  }

 private:
  using Rank = std::tuple<int, int64_t, int64_t>;  // The lowest is evicted first.

  Rank RankOf(int64_t key) const {
    const Record& record = records_.at(key);
    return {options_.evict == Eviction::kLfu ? record.writes : 0, record.tick, key};
  }

  Floats InitialRow(int64_t key) const {
    Floats row(width_);
    ThreadPool pool(1);
    Initialize(initializer_, {&key, 1},
               {reinterpret_cast<std::byte*>(row.data()), DType::kFloat32, 1, width_}, pool);
    return row;
  }

  void Write(const IdList& keys, int admit_after,
             const std::function<void(Record&, const std::vector<size_t>&)>& change) {
    std::map<int64_t, std::vector<size_t>> positions;
    for (size_t at = 0; at < keys.size(); ++at) positions[keys[at]].push_back(at);
    std::vector<std::set<Rank>> admitted(victims_.size());
    ++tick_;
    for (const auto& [key, places] : positions) {
      const int partition = policy_.Locate(key).partition;
      const bool is_new = !records_.contains(key);
      if (is_new) {
        if (++waiting_[key] < admit_after) continue;
        waiting_.erase(key);
        records_[key] = {InitialRow(key), Floats(width_)};
        ++admissions_;
      }
      victims_[partition].erase(RankOf(key));
      Record& record = records_[key];
      change(record, places);
      record.writes = std::min(record.writes + 1, 16383);
      record.tick = tick_;
      (is_new ? admitted : victims_)[partition].insert(RankOf(key));
    }
    for (int partition = 0; partition < policy_.partitions(); ++partition) {
      Evict(partition, admitted[partition]);
    }
  }

  void Evict(int partition, std::set<Rank>& admitted) {
    const int64_t capacity = options_.capacity.value_or(INT64_MAX);
    const size_t share =
        capacity / policy_.partitions() + (partition < capacity % policy_.partitions() ? 1 : 0);
    std::set<Rank>& older = victims_[partition];
    for (; older.size() + admitted.size() > share; ++evictions_) {
      std::set<Rank>& from = older.empty() ? admitted : older;
      records_.erase(std::get<2>(*from.begin()));
      from.erase(from.begin());
    }
    older.merge(admitted);
  }

  const KeyedOptions options_;
  const Initializer initializer_;
  const size_t width_;
  const Policy policy_;
  std::string handler_;
  std::map<int64_t, Record> records_;
  std::map<int64_t, int> waiting_;
  std::vector<std::set<Rank>> victims_;  // By partition.
  int64_t tick_ = 0;
  uint64_t admissions_ = 0;
  uint64_t evictions_ = 0;
};

}  // namespace rowfleet
