// Binds hash_keys, and the calls that only keyed tables have.
#include "python/native/waiting.h"
#include "rowfleet/hash_keys.h"

namespace rowfleet {
namespace {

// The bytes of a bytes object, or the UTF-8 of a str. They live as long as the object does.
std::optional<std::string_view> TextOf(nb::handle item) {
  if (nb::isinstance<nb::bytes>(item)) {
    const auto bytes = nb::borrow<nb::bytes>(item);
    return std::string_view(bytes.c_str(), bytes.size());
  }
  std::string_view text;
  if (!nb::try_cast(item, text)) return std::nullopt;
  return text;
}

// Writes a key for each string into `out`. Returns the position of the first item that is not a
// string, if there is one.
std::optional<size_t> HashStrings(const nb::list& strings, const nb::bytes& key_namespace,
                                  nb::handle out) {
  const KeyHasher hash(std::string_view(key_namespace.c_str(), key_namespace.size()));
  const Borrowed memory(out, PyBUF_WRITABLE);
  const std::span<int64_t> keys = memory.as<int64_t>();
  for (size_t i = 0; i < keys.size(); ++i) {
    const std::optional<std::string_view> text = TextOf(strings[i]);
    if (!text) return i;
    keys[i] = hash(*text);
  }
  return std::nullopt;
}

// Returns the bytes of the keys and of the rows. Both are empty if there was no piece.
nb::tuple NextScanPiece(const Threaded<Table>& table, ScanCursor& cursor, int64_t piece_keys,
                        bool with_rows) {
  std::vector<int64_t> keys;
  std::vector<std::byte> rows;
  const ScanVisitor keep = [&](Ids piece, const TensorView& values) {
    keys.assign(piece.begin(), piece.end());
    rows.assign(values.data(), values.data() + values.size() * SizeOf(values.dtype()));
    return absl::OkStatus();
  };
  Blocking([&] { return table->ScanPiece(cursor, keep, {piece_keys, with_rows}); });
  return nb::make_tuple(ToBytes(keys), ToBytes(rows));
}

}  // namespace

void BindKeys(nb::module_& module) {
  module.def("hash_keys", HashStrings);
  module.def("contains", [](const Threaded<Table>& table, nb::handle given, nb::handle out) {
    const Borrowed keys(given);
    const Borrowed memory(out, PyBUF_WRITABLE);
    const std::span<std::byte> bools = memory.as<std::byte>();
    const MutableTensorView found(bools.data(), DType::kBool, {std::ssize(bools)});
    Blocking([&] { return table->Contains(keys.as<int64_t>(), found); });
  });
  module.def("erase", [](const Threaded<Table>& table, nb::handle given) {
    const Borrowed keys(given);
    Blocking([&] { return table->Erase(keys.as<int64_t>()); });
  });
  nb::class_<ScanCursor>(module, "ScanCursor").def(nb::init<>()).def_ro("done", &ScanCursor::done);
  module.def("scan_piece", NextScanPiece);
}

}  // namespace rowfleet
