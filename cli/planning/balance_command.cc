#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "cli/json_output.h"
#include "cli/planning/commands.h"
#include "cli/text_table.h"
#include "rowfleet/balance.h"

namespace rowfleet {
namespace {

absl::StatusOr<std::vector<Bandwidth>> ParseBandwidths(const std::string& list) {
  std::vector<Bandwidth> bandwidths;
  for (const auto item : absl::StrSplit(list, ',')) {
    const std::string text(absl::StripAsciiWhitespace(item));
    if (!bandwidths.emplace_back(ParseNumber(text)) && text != "?") {
      return InvalidArgument("--bandwidths: that of peer ", bandwidths.size() - 1, " is ",
                             Quote(text), ", and not a finite number or ?");
    }
  }
  return bandwidths;
}

absl::StatusOr<std::vector<Bandwidth>> LoadBandwidths(const std::string& path) {
  RF_ASSIGN_OR_RETURN(const Network network, Network::Load(path));
  std::vector<Bandwidth> bandwidths(network.size());
  for (int device = 0; network.size() > 1 && device < network.size(); ++device) {
    bandwidths[device] = network.BandwidthOf(device);
  }
  return bandwidths;
}

// Returns the cost of giving an equal part to every peer that can accept connections.
absl::StatusOr<double> CostOfEqualParts(int64_t size, const std::vector<double>& bandwidths) {
  std::vector<Bandwidth> alike(bandwidths.size());
  for (size_t peer = 0; peer < alike.size(); ++peer) alike[peer] = bandwidths[peer] > 0 ? 1 : 0;
  RF_ASSIGN_OR_RETURN(const Balance equal, BalanceParts(size, alike));
  return AllReduceCost(equal.parts, bandwidths);
}

}  // namespace

absl::Status RunBalance(const BalanceFlags& flags) {
  RF_ASSIGN_OR_RETURN(const std::vector<Bandwidth> given, flags.network.empty()
                                                              ? ParseBandwidths(flags.bandwidths)
                                                              : LoadBandwidths(flags.network));
  RF_ASSIGN_OR_RETURN(const Balance balance, BalanceParts(flags.size, given, flags.min_size));
  RF_ASSIGN_OR_RETURN(const double equal_cost, CostOfEqualParts(flags.size, balance.bandwidths));
  if (flags.json) {
    PrintJson({{"parts", balance.parts},
               {"bandwidths", balance.bandwidths},
               {"cost", balance.cost},
               {"cost_of_equal_parts", equal_cost}});
    return absl::OkStatus();
  }
  TextRows rows = {{"PEER", "BANDWIDTH", "PART", "SHARE"}};
  for (size_t peer = 0; peer < given.size(); ++peer) {
    rows.push_back({Cat(peer), Cat(balance.bandwidths[peer], given[peer] ? "" : " (assumed)"),
                    Cat(balance.parts[peer]),
                    absl::StrFormat(
                        "%.1f%%", 100.0 * balance.parts[peer] / std::max<int64_t>(flags.size, 1))});
  }
  std::cout << FormatTable(rows) << "\ncost " << balance.cost << ", against " << equal_cost
            << " with equal parts (in elements over the unit of bandwidth)\n";
  return absl::OkStatus();
}

}  // namespace rowfleet
