#include "kernels/initialize.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/float_mode.h"
#include "base/status.h"
#include "kernels/arithmetic.h"
#include "kernels/random.h"

namespace rowfleet {
namespace {

// `value` as T would store it.
template <typename T>
Wide<T> Rounded(double value) {
  return static_cast<Wide<T>>(static_cast<T>(static_cast<Wide<T>>(value)));
}

template <typename T>
bool Fits(double value) {
  if constexpr (kIsFloating<T>) {
    return std::isfinite(Rounded<T>(value));
  } else {
    return value == std::floor(value) &&
           value >= static_cast<double>(std::numeric_limits<T>::min()) &&
           value < std::ldexp(1.0, std::numeric_limits<T>::digits);
  }
}

template <typename T>
absl::Status Check(const Constant& constant) {
  if (Fits<T>(constant.value) || (kIsFloating<T> && !std::isfinite(constant.value))) {
    return absl::OkStatus();
  }
  return InvalidArgument("the constant ", constant.value, " is not a value of ",
                         NameOf(DTypeOf<T>()));
}

template <typename T>
absl::Status Check(const Uniform& uniform) {
  const std::string range = Cat("the uniform range [", uniform.low, ", ", uniform.high, ")");
  if (!(uniform.low < uniform.high)) return InvalidArgument(range, " is empty");
  const bool high_fits =
      Fits<T>(uniform.high) || uniform.high == std::ldexp(1.0, std::numeric_limits<T>::digits);
  if (!Fits<T>(uniform.low) || !high_fits || !std::isfinite(uniform.high - uniform.low)) {
    return InvalidArgument(range, " has an end that is not a value of ", NameOf(DTypeOf<T>()));
  }
  return absl::OkStatus();
}

template <typename T>
absl::Status Check(const Normal& normal) {
  if (!kIsFloating<T>) {
    return InvalidArgument("normal values need a floating-point table, not ", NameOf(DTypeOf<T>()));
  }
  if (!Fits<T>(normal.mean) || !Fits<T>(normal.stddev) || normal.stddev < 0) {
    return InvalidArgument("the normal mean ", normal.mean, " and stddev ", normal.stddev,
                           " must be finite in ", NameOf(DTypeOf<T>()),
                           ", and the stddev not negative");
  }
  return absl::OkStatus();
}

// Each Draw gives one element from that element's own random bits.

template <typename T>
Wide<T> Draw(const Constant& constant, uint64_t /*bits*/) {
  return Rounded<T>(constant.value);
}

template <typename T>
Wide<T> Draw(const Uniform& uniform, uint64_t bits) {
  const double width = uniform.high - uniform.low;
  if constexpr (kIsFloating<T>) {
    // Rounding can leave the range. The tries run out only if the range has almost no value of T.
    for (int tries = 0; tries < 64; ++tries, bits = RandomBits(bits, 0)) {
      const Wide<T> value = Rounded<T>(uniform.low + width * ToUnitInterval(bits));
      if (value >= uniform.low && value < uniform.high) return value;
    }
    return Rounded<T>(uniform.low);
  } else {
    const auto low = static_cast<__int128>(uniform.low);
    const auto count = static_cast<unsigned __int128>(static_cast<__int128>(uniform.high) - low);
    return static_cast<Wide<T>>(low + static_cast<__int128>(count * bits >> 64));
  }
}

template <typename T>
Wide<T> Draw(const Normal& normal, uint64_t bits) {
  return Rounded<T>(normal.mean + normal.stddev * ToStandardNormal(bits, RandomBits(bits, 0)));
}

template <typename T, typename Kind>
void FillRows(const Kind kind, std::span<const int64_t> ids, size_t row_elements, std::byte* out) {
  uint64_t table_key = 0;
  if constexpr (!std::is_same_v<Kind, Constant>) table_key = RandomBits(kind.seed, 0);
  for (const int64_t id : ids) {
    const uint64_t row_key = RandomBits(table_key, id);
    for (size_t i = 0; i < row_elements; ++i) {
      StoreElement<T>(Draw<T>(kind, RandomBits(row_key, i)), out, i);
    }
    out += row_elements * sizeof(T);
  }
}

void FillShare(const Initializer& initializer, std::span<const int64_t> ids, const RowArray& like,
               std::byte* out) {
  VisitDType(like.dtype, [&]<typename T>(std::type_identity<T>) {
    std::visit([&](const auto& kind) { FillRows<T>(kind, ids, like.row_elements, out); },
               initializer);
  });
}

}  // namespace

absl::Status CheckInitializer(const Initializer& initializer, DType dtype) {
  return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    return std::visit([](const auto& kind) { return Check<T>(kind); }, initializer);
  });
}

bool IsAllZeroBits(const Initializer& initializer) {
  const auto* constant = std::get_if<Constant>(&initializer);
  return constant != nullptr && std::bit_cast<uint64_t>(constant->value) == 0;
}

void Initialize(const Initializer& initializer, std::span<const int64_t> ids,
                const RowArray& target, ThreadPool& pool) {
  constexpr size_t kTaskElements = 1 << 16;
  const size_t task_rows = std::max<size_t>(1, kTaskElements / target.row_elements);
  pool.Run(static_cast<int>((ids.size() + task_rows - 1) / task_rows), [&](int task) {
    const size_t first = task * task_rows;
    const auto share = ids.subspan(first, std::min(task_rows, ids.size() - first));
    FillShare(initializer, share, target, target.data + first * target.row_bytes());
  });
}

void InitializeAt(const Initializer& initializer, std::span<const int64_t> ids,
                  std::span<const Position> positions, const RowArray& target) {
  const size_t row_bytes = target.row_bytes();
  if (IsAllZeroBits(initializer)) {
    for (const Position at : positions)
      std::fill_n(target.data + at * row_bytes, row_bytes, std::byte{0});
    return;
  }
  const DefaultFloatMode same_bits_everywhere;
  for (const Position at : positions)
    FillShare(initializer, ids.subspan(at, 1), target, target.data + at * row_bytes);
}

}  // namespace rowfleet
