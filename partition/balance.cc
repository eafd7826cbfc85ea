#include "rowfleet/balance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/status.h"

namespace rowfleet {
namespace {

// Shares are long doubles, because a double cannot count the elements of a very large vector
// exactly.
using Shares = std::vector<long double>;

constexpr long double kTolerance = 1e-12;

absl::StatusOr<std::vector<double>> FillInUnknown(std::span<const Bandwidth> given) {
  long double sum = 0;
  int positive = 0;
  for (size_t peer = 0; peer < given.size(); ++peer) {
    const double known = given[peer].value_or(0);
    if (!(known >= 0) || std::isinf(known)) {
      return InvalidArgument("the bandwidth of peer ", peer, " is ", known,
                             ", and must be finite and 0 or more");
    }
    sum += known;
    positive += known > 0 ? 1 : 0;
  }
  std::vector<double> bandwidths(given.size());
  std::ranges::transform(given, bandwidths.begin(), [&](const Bandwidth& bandwidth) {
    return bandwidth.value_or(positive > 0 ? static_cast<double>(sum / positive) : 1);
  });
  if (std::ranges::count(bandwidths, 0) < std::ssize(bandwidths)) return bandwidths;
  return InvalidArgument("no peer has a bandwidth above 0, so none could aggregate");
}

void Normalize(Shares& shares) {
  const long double sum = std::accumulate(shares.begin(), shares.end(), 0.0L);
  for (long double& share : shares) share /= sum;
}

// In the optimum, all peers that aggregate finish at the same time. That time is the minimum, over
// k, of the time that the k fastest peers would need.
Shares IdealShares(const std::vector<double>& bandwidths) {
  const auto others = static_cast<long double>(bandwidths.size()) - 2;
  std::vector<double> falling = bandwidths;
  std::sort(falling.rbegin(), falling.rend());
  long double time = HUGE_VALL;
  long double sum = 0;
  for (size_t k = 1; k <= falling.size(); ++k) {
    time = std::min(time, (others + k) / (sum += falling[k - 1]));
  }
  Shares shares;
  for (const double bandwidth : bandwidths) {
    // With two peers, the traffic is the same however the vector is split.
    shares.push_back(others > 0 ? std::max(0.0L, time * bandwidth - 1) : bandwidth > 0);
  }
  Normalize(shares);
  return shares;
}

void DropSmallShares(Shares& shares, int64_t size, int64_t min_size) {
  const auto is_small = [&](long double share) {
    return share * size < min_size * (1 - kTolerance);
  };
  if (std::ranges::all_of(shares, is_small)) return;
  std::ranges::replace_if(shares, is_small, 0);
  Normalize(shares);
}

std::vector<int64_t> RoundShares(const Shares& shares, int64_t size) {
  std::vector<int64_t> parts;
  int64_t left = size;
  for (const long double share : shares) {
    left -= parts.emplace_back(share * size < left ? static_cast<int64_t>(share * size) : left);
  }
  const auto claim = [&](size_t peer) { return shares[peer] / (parts[peer] + 1.0L); };
  for (; left > 0; --left) {
    size_t best = 0;
    for (size_t peer = 1; peer < parts.size(); ++peer) {
      const bool ties = std::abs(claim(peer) - claim(best)) <= kTolerance * claim(best);
      if (ties ? parts[peer] < parts[best] : claim(peer) > claim(best)) best = peer;
    }
    ++parts[best];
  }
  return parts;
}

}  // namespace

absl::StatusOr<Balance> BalanceParts(int64_t size, std::span<const Bandwidth> bandwidths,
                                     int64_t min_size) {
  if (size < 0 || min_size < 0) {
    return InvalidArgument("the size ", size, " and the least size ", min_size,
                           " must be 0 or more");
  }
  Balance balance;
  RF_ASSIGN_OR_RETURN(balance.bandwidths, FillInUnknown(bandwidths));
  Shares shares = IdealShares(balance.bandwidths);
  DropSmallShares(shares, size, min_size);
  balance.parts = RoundShares(shares, size);
  balance.cost = AllReduceCost(balance.parts, balance.bandwidths);
  return balance;
}

double AllReduceCost(std::span<const int64_t> parts, std::span<const double> bandwidths) {
  const double size = std::accumulate(parts.begin(), parts.end(), 0.0);
  const auto others = static_cast<double>(parts.size()) - 2;
  double cost = 0;
  for (size_t peer = 0; peer < parts.size(); ++peer) {
    if (bandwidths[peer] > 0) {
      cost = std::max(cost, (size + others * static_cast<double>(parts[peer])) / bandwidths[peer]);
    }
  }
  return cost;
}

}  // namespace rowfleet
