// JSON and YAML files, read through one type whose errors say where the fault is.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"

namespace rowfleet {

// One value in a parsed document. A Field keeps its document alive. Immutable and thread-safe.
class Field {
 public:
  // `source` starts every error, as in `network "lab.json"`.
  static absl::StatusOr<Field> ParseJson(std::string_view text, std::string source);
  static absl::StatusOr<Field> ParseYaml(std::string_view text, std::string source);

  // Parses a file of either format. `what` names the kind of file in errors, as in "network".
  static absl::StatusOr<Field> Load(std::string_view what, const std::string& path);

  bool is_map() const;
  bool is_list() const;
  bool is_null() const;

  // This field's key in the map that holds it.
  const std::string& key() const { return key_; }

  // Returns nullopt if this field is not a map, lacks `key`, or has null there.
  std::optional<Field> Find(std::string_view key) const;
  absl::StatusOr<Field> Get(std::string_view key) const;

  // Whether this map has `key`, even if its value is null.
  bool Has(std::string_view key) const;

  // Entries() returns a map's values, sorted by key, and Items() a list's values, in order.
  absl::StatusOr<std::vector<Field>> Entries() const;
  absl::StatusOr<std::vector<Field>> Items() const;

  // Fails unless this field is a map with only `known` keys. The error suggests the nearest known
  // key.
  absl::Status CheckKeys(const std::vector<std::string_view>& known) const;

  // T is bool, int64_t, double (a finite one), std::string, or a std::vector of one of the last
  // three.
  template <typename T>
  absl::StatusOr<T> As() const;

  absl::StatusOr<int64_t> AsInteger(int64_t low,
                                    int64_t high = std::numeric_limits<int64_t>::max()) const;

  // Returns the field's text, if CheckName() accepts it.
  absl::StatusOr<std::string> AsName() const;

  // Fails if this map has a "format" above `newest`.
  absl::Status CheckFormat(int newest) const;

  template <typename T>
  absl::StatusOr<T> Get(std::string_view key) const {
    RF_ASSIGN_OR_RETURN(const Field field, Get(key));
    return field.As<T>();
  }

  // Leaves `value` as it is if there is no such key.
  template <typename T>
  absl::Status Read(std::string_view key, T& value) const {
    if (const std::optional<Field> field = Find(key)) {
      RF_ASSIGN_OR_RETURN(value, field->As<T>());
    }
    return absl::OkStatus();
  }

  // The field's location, as in `config "fleet.yaml", line 7, tables[0].shape`.
  std::string place() const;

  template <typename... Parts>
  absl::Status Error(const Parts&... parts) const {
    return InvalidArgument(place(), ": ", parts...);
  }

  // Returns an error that says what was `wanted`, and what this field holds instead.
  absl::Status Expected(std::string_view wanted) const;

 private:
  struct Document;

  explicit Field(std::shared_ptr<const Document> document);
  Field Child(const nlohmann::json& value, std::string path) const;

  template <typename T>
  absl::StatusOr<std::vector<T>> AsList() const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string key_;
  std::string path_;
  int line_ = 0;  // 0 in a JSON document, whose lines are not tracked.
};

template <>
absl::StatusOr<bool> Field::As() const;
template <>
absl::StatusOr<int64_t> Field::As() const;
template <>
absl::StatusOr<double> Field::As() const;
template <>
absl::StatusOr<std::string> Field::As() const;
template <>
absl::StatusOr<std::vector<int64_t>> Field::As() const;
template <>
absl::StatusOr<std::vector<double>> Field::As() const;
template <>
absl::StatusOr<std::vector<std::string>> Field::As() const;

}  // namespace rowfleet
