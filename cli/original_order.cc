#include "cli/original_order.h"

#include <array>
#include <charconv>

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "server/checkpoint/renumbering.h"

namespace rowfleet {
namespace {

// With the fewest digits that give the same number back.
template <typename T>
void AppendNumber(T value, std::string& text) {
  std::array<char, 32> digits{};
  using Printed = std::conditional_t<std::is_integral_v<T>, int64_t,
                                     std::conditional_t<std::is_same_v<T, double>, double, float>>;
  text.append(digits.data(),
              std::to_chars(digits.begin(), digits.end(), static_cast<Printed>(value)).ptr);
}

std::string AsCsvCell(const std::string& name) {
  if (name.find_first_of(",;\"\t#%") == std::string::npos) return name;
  return Cat("\"", absl::StrReplaceAll(name, {{"\"", "\"\""}}), "\"");
}

}  // namespace

absl::StatusOr<IdMap> LoadOriginalOrder(const ExportFlags& flags, const Policy& placed_by) {
  RF_ASSIGN_OR_RETURN(const PartConfig config, PartConfig::Load(flags.part_config));
  std::vector<std::string> types;
  if (const absl::StatusOr<Policy> own = config.book.FindPolicy(placed_by.name()); own.ok()) {
    if (own->fingerprint() != placed_by.fingerprint())
      return FailedPrecondition("it follows another partitioning than ", Quote(flags.part_config));
    types = {own->name()};
  } else if (!flags.type.empty()) {
    types = {flags.type};
  } else {
    for (const auto& [type, folder] : config.id_folders) {
      if (config.book.FindPolicy(type)->rows() == placed_by.rows()) types.push_back(type);
    }
  }
  if (types.size() != 1) {
    return InvalidArgument(types.size(), " types in ", Quote(flags.part_config), " have its ",
                           placed_by.rows(), " ids; name one, as in --type node~user");
  }
  RF_ASSIGN_OR_RETURN(IdMap order, IdMap::Load(config, CanonicalPolicyName(types[0])));
  if (std::ssize(order.new_ids) == placed_by.rows()) return order;
  return InvalidArgument("it has ", placed_by.rows(), " rows, and ", Quote(types[0]), " ",
                         order.new_ids.size());
}

absl::Status CheckSavedNumbering(const ExportFlags& flags, const std::string& folder) {
  RF_ASSIGN_OR_RETURN(const PartConfig config, PartConfig::Load(flags.part_config));
  RF_ASSIGN_OR_RETURN(const ServedGraph saved, ReadPartitioningRecord(folder));
  if (saved.part_config.empty() || saved.numbering == config.numbering) return absl::OkStatus();
  return FailedPrecondition("it was saved from another partitioning than ",
                            Quote(flags.part_config), ", which was at ", Quote(saved.part_config));
}

absl::Status AppendCsv(const IdMap* order, int64_t first, const TensorView& rows,
                       OutputFile& file) {
  const size_t width = rows.size() / rows.shape()[0];
  std::string text;
  if (first == 0) {
    text = "id";
    for (size_t column = 0; column < width; ++column) text += Cat(",", column);
    text += '\n';
  }
  VisitDType(rows.dtype(), [&]<typename T>(std::type_identity<T>) {
    const T* value = reinterpret_cast<const T*>(rows.data());
    for (int64_t row = first; row < first + rows.shape()[0]; ++row, text += '\n') {
      if (order == nullptr || order->names.empty()) {
        AppendNumber(order == nullptr ? row : order->original_ids[row], text);
      } else {
        text += AsCsvCell(order->names[row]);
      }
      for (size_t column = 0; column < width; ++column) AppendNumber(*value++, text += ',');
    }
  });
  return file.Append(text);
}

}  // namespace rowfleet
