#include "base/document.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>
#include <unordered_map>

#include "absl/strings/ascii.h"
#include "base/system_memory.h"
#include "base/text_file.h"

namespace rowfleet {
namespace {

using Json = nlohmann::json;
using LinesByPath = std::unordered_map<std::string, int>;

std::string PathOfKey(const std::string& path, std::string_view key) {
  return Cat(path, path.empty() ? "" : ".", IsPrintable(key) ? std::string(key) : Quote(key));
}

std::string PathOfItem(const std::string& path, size_t index) { return Cat(path, "[", index, "]"); }

// Makes a parser's error message safe to print, as it may quote any byte of the file.
std::string Tidy(std::string_view message) {
  return IsPrintable(message) && message.size() < 300 ? std::string(message) : Quote(message);
}

// Turns YAML into JSON in which every scalar is a string, as only its reader knows its type.
struct YamlConverter {
  static constexpr int kDeepest = 32;

  absl::StatusOr<Json> Convert(const YAML::Node& node, const std::string& path, int depth) {
    bytes_left -= 64 + std::ssize(path) + std::ssize(node.Scalar());
    if (depth > kDeepest || bytes_left < 0) {
      return InvalidArgument("line ", node.Mark().line + 1, ": it nests or repeats too much");
    }
    if (node.IsScalar()) return Json(node.Scalar());
    Json value = node.IsMap() ? Json::object() : (node.IsSequence() ? Json::array() : Json());
    for (const auto& child : node) {
      if (node.IsSequence()) {
        const std::string item = PathOfItem(path, value.size());
        if (child.Mark().line != node.Mark().line || !child.IsScalar()) {
          lines[item] = child.Mark().line + 1;
        }
        RF_ASSIGN_OR_RETURN(value.emplace_back(), Convert(child, item, depth + 1));
        continue;
      }
      const std::string& key = child.first.Scalar();
      const std::string entry = PathOfKey(path, key);
      const int line = child.first.Mark().line + 1;
      if (value.contains(key)) {
        return InvalidArgument("line ", line, ": ", Quote(key), " is on line ", lines[entry],
                               " too");
      }
      lines[entry] = line;
      RF_ASSIGN_OR_RETURN(value[key], Convert(child.second, entry, depth + 1));
    }
    return value;
  }

  int64_t bytes_left;  // Without a budget, aliases could expand a few lines into billions of nodes.
  LinesByPath lines = {};
};

// Limits the number of documents: at a comma outside any list, yaml-cpp finds empty ones forever.
struct DocumentCounter : YAML::EventHandler {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  using Anchor = YAML::anchor_t;

  void OnDocumentStart(Mark mark) override {
    if (++documents > 3) throw YAML::ParserException(mark, "the document should have ended");
  }
  void OnDocumentEnd() override {}
  void OnNull(Mark, Anchor) override {}
  void OnAlias(Mark, Anchor) override {}
  void OnScalar(Mark, Text, Anchor, Text) override {}
  void OnSequenceStart(Mark, Text, Anchor, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, Anchor, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

  int documents = 0;
};

std::vector<YAML::Node> LoadFewDocuments(const std::string& text) {
  std::istringstream stream(text);
  DocumentCounter counter;
  for (YAML::Parser parser(stream); parser.HandleNextDocument(counter);) {
  }
  return YAML::LoadAll(text);
}

absl::Status CheckRoomToParse(uint64_t bytes, const std::string& source) {
  return bytes < (16 << 20) ? absl::OkStatus() : Annotate(CheckSpareMemory(bytes), source);
}

}  // namespace

struct Field::Document {
  std::string source;
  Json root;
  bool is_yaml = false;
  LinesByPath lines = {};  // A path with no entry is on the same line as its parent.
};

Field::Field(std::shared_ptr<const Document> document)
    : document_(std::move(document)), value_(&document_->root) {}

absl::StatusOr<Field> Field::ParseJson(std::string_view text, std::string source) {
  RF_RETURN_IF_ERROR(CheckRoomToParse(16 * text.size(), source));
  try {
    Json root = Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    return Field(std::make_shared<Document>(Document{std::move(source), std::move(root)}));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // It starts "[json.exception.ID] ".
    return InvalidArgument(source, " is not JSON: ", Tidy(message.substr(message.find(' ') + 1)));
  }
}

absl::StatusOr<Field> Field::ParseYaml(std::string_view text, std::string source) {
  RF_RETURN_IF_ERROR(CheckRoomToParse(256 * text.size(), source));
  try {
    std::vector<YAML::Node> roots = LoadFewDocuments(std::string(text));
    std::erase_if(roots, [](const YAML::Node& root) { return root.IsNull(); });
    if (roots.size() > 1) {
      return InvalidArgument(source, ", line ", roots[1].Mark().line + 1,
                             ": a second document starts here");
    }
    YamlConverter converter{64 * std::ssize(text) + (64 << 20)};
    absl::StatusOr<Json> root = roots.empty() ? Json::object() : converter.Convert(roots[0], "", 0);
    if (!root.ok()) return InvalidArgument(source, ", ", root.status().message());
    return Field(std::make_shared<Document>(
        Document{std::move(source), *std::move(root), true, std::move(converter.lines)}));
  } catch (const YAML::Exception& error) {
    return InvalidArgument(source, " is not YAML: line ", error.mark.line + 1, ", column ",
                           error.mark.column + 1, ": ", Tidy(error.msg));
  }
}

absl::StatusOr<Field> Field::Load(std::string_view what, const std::string& path) {
  RF_ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  text = NormalizeText(text);
  const std::string source = Cat(what, " ", Quote(path));
  if (text.find('\0') != std::string::npos) return InvalidArgument(source, " is not a text file");
  if (path.ends_with(".json")) return ParseJson(text, source);
  // JSON is YAML too, but its own parser is far quicker.
  absl::StatusOr<Field> json = ParseJson(text, source);
  return json.ok() ? json : ParseYaml(text, source);
}

bool Field::is_map() const { return value_->is_object(); }
bool Field::is_list() const { return value_->is_array(); }
bool Field::is_null() const { return value_->is_null(); }

Field Field::Child(const Json& value, std::string path) const {
  Field child(document_);
  const auto line = document_->lines.find(path);
  child.line_ = line == document_->lines.end() ? line_ : line->second;
  child.value_ = &value;
  child.path_ = std::move(path);
  return child;
}

std::optional<Field> Field::Find(std::string_view key) const {
  const auto found = value_->find(std::string(key));
  if (found == value_->end() || found->is_null()) return std::nullopt;
  Field child = Child(*found, PathOfKey(path_, key));
  child.key_ = key;
  return child;
}

bool Field::Has(std::string_view key) const { return value_->contains(std::string(key)); }

absl::StatusOr<Field> Field::Get(std::string_view key) const {
  if (!is_map()) return Expected(Cat("a map with ", Quote(key)));
  if (std::optional<Field> field = Find(key)) return *std::move(field);
  return Error(Quote(key), Has(key) ? " has no value" : " is missing");
}

absl::StatusOr<std::vector<Field>> Field::Entries() const {
  if (!is_map()) return Expected("a map of keys and values");
  std::vector<Field> entries;
  for (const auto& entry : value_->items()) {
    entries.emplace_back(Child(entry.value(), PathOfKey(path_, entry.key()))).key_ = entry.key();
  }
  return entries;
}

absl::StatusOr<std::vector<Field>> Field::Items() const {
  if (!is_list()) return Expected("a list");
  std::vector<Field> items;
  items.reserve(value_->size());
  for (const Json& item : *value_) items.push_back(Child(item, PathOfItem(path_, items.size())));
  return items;
}

absl::Status Field::CheckKeys(const std::vector<std::string_view>& known) const {
  RF_ASSIGN_OR_RETURN(const std::vector<Field> entries, Entries());
  for (const Field& entry : entries) {
    if (std::ranges::count(known, entry.key_) > 0) continue;
    return entry.Error("there is no such key; the nearest is ",
                       Quote(NearestWord(entry.key_, known)));
  }
  return absl::OkStatus();
}

template <>
absl::StatusOr<bool> Field::As() const {
  const std::string word = absl::AsciiStrToLower(As<std::string>().value_or(""));
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return Expected("true or false");
}

template <>
absl::StatusOr<double> Field::As() const {
  if (value_->is_number()) return value_->get<double>();
  std::string digits = document_->is_yaml ? As<std::string>().value_or("") : "";
  std::erase(digits, '_');
  if (const std::optional<double> number = ParseNumber(digits)) return *number;
  return Expected("a finite number");
}

template <>
absl::StatusOr<int64_t> Field::As() const {
  std::string digits =
      document_->is_yaml || value_->is_number() ? As<std::string>().value_or("") : "";
  std::erase(digits, '_');
  if (const std::optional<int64_t> integer = ParseInteger(digits)) return *integer;
  const double number = ParseNumber(digits).value_or(0.5);  // As in 1e6.
  if (number == std::floor(number) && std::abs(number) < 0x1p53) return number;
  return Expected("a whole number");
}

template <>
absl::StatusOr<std::string> Field::As() const {
  if (value_->is_number() || value_->is_boolean()) return value_->dump();
  if (!value_->is_string()) return Expected("text");
  const auto& text = value_->get_ref<const std::string&>();
  // A zero byte would cut a path short.
  if (text.find('\0') != std::string::npos) return Expected("text with no zero byte");
  return text;
}

template <typename T>
absl::StatusOr<std::vector<T>> Field::AsList() const {
  RF_ASSIGN_OR_RETURN(const std::vector<Field> items, Items());
  std::vector<T> values;
  for (const Field& item : items) {
    RF_ASSIGN_OR_RETURN(values.emplace_back(), item.As<T>());
  }
  return values;
}

template <>
absl::StatusOr<std::vector<int64_t>> Field::As() const {
  return AsList<int64_t>();
}
template <>
absl::StatusOr<std::vector<double>> Field::As() const {
  return AsList<double>();
}
template <>
absl::StatusOr<std::vector<std::string>> Field::As() const {
  return AsList<std::string>();
}

absl::StatusOr<int64_t> Field::AsInteger(int64_t low, int64_t high) const {
  RF_ASSIGN_OR_RETURN(const int64_t value, As<int64_t>());
  if (value >= low && value <= high) return value;
  const bool bounded = high < std::numeric_limits<int64_t>::max();
  return Expected(bounded ? Cat("a number from ", low, " to ", high) : Cat(low, " or more"));
}

absl::StatusOr<std::string> Field::AsName() const {
  RF_ASSIGN_OR_RETURN(std::string name, As<std::string>());
  RF_RETURN_IF_ERROR(Annotate(CheckName("name", name), place()));
  return name;
}

absl::Status Field::CheckFormat(int newest) const {
  int64_t format = newest;
  RF_RETURN_IF_ERROR(Read("format", format));
  if (format <= newest) return absl::OkStatus();
  return FailedPrecondition(place(), ": it is of format ", format,
                            ", and this release reads up to ", newest, "; upgrade Rowfleet");
}

std::string Field::place() const {
  return Cat(document_->source, line_ > 0 ? Cat(", line ", line_) : "", path_.empty() ? "" : ", ",
             path_);
}

absl::Status Field::Expected(std::string_view wanted) const {
  std::string found = is_map() ? "a map" : "nothing";
  if (is_list()) found = Cat("a list of ", value_->size());
  if (value_->is_number() || value_->is_boolean()) found = value_->dump();
  if (value_->is_string()) found = Quote(value_->get_ref<const std::string&>());
  return Error("expected ", wanted, ", and found ", found);
}

}  // namespace rowfleet
