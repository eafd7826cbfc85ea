#include "cli/table_entry.h"

#include <algorithm>

#include "base/file.h"

namespace rowfleet {
namespace {

// Returns the index of the field's text in `words`.
absl::StatusOr<size_t> Choose(const Field& field, const std::vector<std::string_view>& words) {
  RF_ASSIGN_OR_RETURN(const std::string word, field.As<std::string>());
  const auto found = std::ranges::find(words, word);
  if (found != words.end()) return found - words.begin();
  std::string choices;
  for (const std::string_view choice : words) choices += Cat(choices.empty() ? "" : ", ", choice);
  return field.Expected("one of " + choices);
}

// For Uniform and Normal, which are each two numbers and a seed.
template <typename Random>
absl::StatusOr<Initializer> ReadRandom(const Field& map, const char* first, const char* second) {
  Random random;
  if (!map.is_map()) return random;
  auto& [a, b, seed] = random;
  RF_RETURN_IF_ERROR(map.CheckKeys({"kind", first, second, "seed"}));
  RF_RETURN_IF_ERROR(map.Read(first, a));
  RF_RETURN_IF_ERROR(map.Read(second, b));
  if (const std::optional<Field> given = map.Find("seed")) {
    RF_ASSIGN_OR_RETURN(seed, given->AsInteger(0));
  }
  return random;
}

absl::StatusOr<Initializer> ReadInitializer(const Field& field) {
  if (const absl::StatusOr<double> value = field.As<double>(); value.ok()) return Constant{*value};
  RF_ASSIGN_OR_RETURN(const Field name, field.is_map() ? field.Get("kind") : field);
  RF_ASSIGN_OR_RETURN(const size_t kind, Choose(name, {"uniform", "normal", "constant"}));
  if (kind == 0) return ReadRandom<Uniform>(field, "low", "high");
  if (kind == 1) return ReadRandom<Normal>(field, "mean", "stddev");
  RF_RETURN_IF_ERROR(field.CheckKeys({"kind", "value"}));
  RF_ASSIGN_OR_RETURN(const double value, field.Get<double>("value"));
  return Constant{value};
}

absl::Status ReadHandler(const Field& table, std::string_view key, Handler& handler) {
  const std::optional<Field> field = table.Find(key);
  if (!field || !field->is_map()) return table.Read(key, handler.name);
  RF_ASSIGN_OR_RETURN(handler.name, field->Get<std::string>("name"));
  RF_ASSIGN_OR_RETURN(const std::vector<Field> entries, field->Entries());
  for (const Field& entry : entries) {
    if (entry.key() == "repeats") {
      RF_ASSIGN_OR_RETURN(const size_t repeats,
                          Choose(entry, {"default", "in_order", "sum", "mean"}));
      handler.repeats = static_cast<Repeats>(repeats);
    } else if (entry.key() != "name") {
      RF_ASSIGN_OR_RETURN(handler.parameters[entry.key()], entry.As<double>());
    }
  }
  return absl::OkStatus();
}

// A table is keyed if it has a "row_shape".
absl::Status ReadKeyedOptions(const Field& entry, TableSpec& spec) {
  const std::optional<Field> row_shape = entry.Find("row_shape");
  if (!row_shape) {
    for (const char* key : {"capacity", "admit_after", "evict", "ttl"}) {
      if (const std::optional<Field> field = entry.Find(key))
        return field->Error(R"(it is for a keyed table, which has a "row_shape" and no "shape")");
    }
    return absl::OkStatus();
  }
  for (const char* key : {"shape", "policy", "weights"}) {
    if (const std::optional<Field> field = entry.Find(key)) {
      return field->Error(R"(a table with a "row_shape" is keyed, and has no )", Quote(key),
                          "; its keys go by their hash, and a \"capacity\" bounds them");
    }
  }
  RF_ASSIGN_OR_RETURN(const std::vector<Field> axes,
                      row_shape->is_list() ? row_shape->Items() : std::vector{*row_shape});
  spec.shape = {0};
  for (const Field& axis : axes) {
    RF_ASSIGN_OR_RETURN(spec.shape.emplace_back(), axis.AsInteger(1));
  }
  KeyedOptions& keyed = spec.keyed.emplace(KeyedOptions());
  if (const std::optional<Field> capacity = entry.Find("capacity")) {
    RF_ASSIGN_OR_RETURN(keyed.capacity, capacity->AsInteger(1));
  }
  if (const std::optional<Field> pushes = entry.Find("admit_after")) {
    RF_ASSIGN_OR_RETURN(keyed.admit_after, pushes->AsInteger(1, KeyedOptions::kMaxAdmitAfter));
  }
  if (const std::optional<Field> evict = entry.Find("evict")) {
    RF_ASSIGN_OR_RETURN(const size_t choice, Choose(*evict, {"lru", "lfu"}));
    keyed.evict = choice == 0 ? Eviction::kLru : Eviction::kLfu;
  }
  if (const std::optional<Field> ttl = entry.Find("ttl")) {
    keyed.ttl = ttl->As<double>().value_or(0);
    if (keyed.ttl <= 0) return ttl->Expected("a number of seconds above 0");
  }
  return absl::OkStatus();
}

absl::StatusOr<TableSpec> ReadSpec(const Field& entry) {
  TableSpec spec;
  RF_ASSIGN_OR_RETURN(const Field name, entry.Get("name"));
  RF_ASSIGN_OR_RETURN(spec.name, name.AsName());
  if (const std::optional<Field> dtype = entry.Find("dtype")) {
    RF_ASSIGN_OR_RETURN(const auto word, dtype->As<std::string>());
    RF_ASSIGN_OR_RETURN(spec.dtype, Annotate(ParseDType(word), dtype->place()));
  }
  if (const std::optional<Field> initializer = entry.Find("initializer")) {
    RF_ASSIGN_OR_RETURN(spec.initializer, ReadInitializer(*initializer));
  }
  RF_RETURN_IF_ERROR(entry.Read("shape", spec.shape));
  RF_RETURN_IF_ERROR(entry.Read("policy", spec.policy));
  RF_RETURN_IF_ERROR(entry.Read("weights", spec.weights));
  RF_RETURN_IF_ERROR(ReadKeyedOptions(entry, spec));
  RF_RETURN_IF_ERROR(entry.Read("device", spec.device));
  RF_RETURN_IF_ERROR(ReadHandler(entry, "push_handler", spec.push_handler));
  RF_RETURN_IF_ERROR(ReadHandler(entry, "pull_handler", spec.pull_handler));
  return spec;
}

}  // namespace

absl::StatusOr<TableEntry> TableEntry::Read(const Field& entry, const std::string& config) {
  RF_RETURN_IF_ERROR(entry.CheckKeys({"name", "dtype", "shape", "policy", "weights", "initializer",
                                      "push_handler", "pull_handler", "device", "file", "tensor",
                                      "row_shape", "capacity", "admit_after", "evict", "ttl"}));
  TableEntry table{.place = entry.place()};
  RF_ASSIGN_OR_RETURN(table.spec, ReadSpec(entry));
  if (!entry.Has("file")) {
    if (entry.Find("tensor")) return entry.Error("a \"tensor\" needs a \"file\"");
    if (!entry.Find("shape") && !table.spec.keyed)
      return entry.Error(R"(a table needs a "shape" or a "file", or if it is keyed a "row_shape")");
    RF_RETURN_IF_ERROR(Annotate(CheckTableSpec(table.spec), table.place));
    return table;
  }
  // A keyed table's initializer is for the keys that the file lacks.
  if (entry.Find("initializer") && !table.spec.keyed)
    return entry.Error("give it a \"file\" or an \"initializer\", not both");
  RF_ASSIGN_OR_RETURN(const auto path, entry.Get<std::string>("file"));
  TableFile& file = table.file.emplace(TableFile{PathBeside(config, path)});
  RF_RETURN_IF_ERROR(entry.Read("tensor", file.tensor));
  if (entry.Find("dtype")) file.dtype = table.spec.dtype;
  return table;
}

absl::Status TableEntry::AddTo(ServerOptions& options) const {
  if (file) return Annotate(AddTableFromFile(spec, *file, options), place);
  options.tables.push_back({spec, nullptr, place});
  return absl::OkStatus();
}

}  // namespace rowfleet
