#include "partition/network/regions.h"

#include <algorithm>
#include <map>

#include "partition/network/link_limits.h"

namespace rowfleet {
namespace {

absl::StatusOr<NetworkLink> ReadFigures(const Field& map) {
  NetworkLink link;
  RF_ASSIGN_OR_RETURN(link.delay_ms, map.Get<double>("delay_ms"));
  RF_ASSIGN_OR_RETURN(link.bandwidth_gbps, map.Get<double>("bandwidth_gbps"));
  RF_RETURN_IF_ERROR(Annotate(CheckDelay(link.delay_ms), map.Find("delay_ms")->place()));
  RF_RETURN_IF_ERROR(
      Annotate(CheckBandwidth(link.bandwidth_gbps), map.Find("bandwidth_gbps")->place()));
  return link;
}

absl::StatusOr<std::optional<NetworkLink>> FindLink(const Field& map, std::string_view key,
                                                    std::optional<NetworkLink> otherwise) {
  const std::optional<Field> link = map.Find(key);
  if (!link) return otherwise;
  RF_RETURN_IF_ERROR(link->CheckKeys({"delay_ms", "bandwidth_gbps"}));
  return ReadFigures(*link);
}

class RegionReader {
 public:
  explicit RegionReader(const Field& file) : file_(file) {}

  absl::StatusOr<Network> Read() {
    RF_RETURN_IF_ERROR(
        file_.CheckKeys({"format", "name", "regions", "within", "between", "links"}));
    RF_ASSIGN_OR_RETURN(within_, FindLink(file_, "within", std::nullopt));
    RF_ASSIGN_OR_RETURN(between_, FindLink(file_, "between", std::nullopt));
    RF_ASSIGN_OR_RETURN(const Field list, file_.Get("regions"));
    RF_ASSIGN_OR_RETURN(const std::vector<Field> entries, list.Items());
    if (entries.empty()) return list.Expected("one region or more");
    for (const Field& entry : entries) RF_RETURN_IF_ERROR(AddRegions(entry));
    if (const std::optional<Field> links = file_.Find("links")) {
      RF_ASSIGN_OR_RETURN(const std::vector<Field> items, links->Items());
      for (const Field& item : items) RF_RETURN_IF_ERROR(AddLink(item));
    }
    return Expand();
  }

 private:
  // An entry of the list, which stands for `count` regions that are alike.
  struct Kind {
    std::string name;
    int64_t count;
    std::optional<NetworkLink> within;
  };

  struct Device {
    size_t kind;
    int64_t number;  // Which region of that kind the device is in.
  };

  absl::Status AddRegions(const Field& entry) {
    RF_RETURN_IF_ERROR(entry.CheckKeys({"name", "devices", "count", "within"}));
    Kind kind{.count = 1};
    RF_ASSIGN_OR_RETURN(const Field name, entry.Get("name"));
    RF_ASSIGN_OR_RETURN(kind.name, name.AsName());
    if (FindKind(name).ok()) return name.Error("two regions are called ", Quote(kind.name));
    RF_ASSIGN_OR_RETURN(const Field size, entry.Get("devices"));
    RF_ASSIGN_OR_RETURN(const int64_t devices, size.AsInteger(1, kMaxDevices));
    if (const std::optional<Field> count = entry.Find("count")) {
      RF_ASSIGN_OR_RETURN(kind.count, count->AsInteger(1, kMaxDevices));
    }
    if (devices_.size() + devices * kind.count > kMaxDevices) {
      return entry.Error("a network has at most ", kMaxDevices, " devices");
    }
    RF_ASSIGN_OR_RETURN(kind.within, FindLink(entry, "within", within_));
    if (!kind.within && devices > 1) {
      return entry.Error("give the link \"within\" it, here or for all regions");
    }
    for (int64_t i = 0; i < devices * kind.count; ++i) {
      devices_.push_back({kinds_.size(), i / devices});
    }
    kinds_.push_back(std::move(kind));
    return absl::OkStatus();
  }

  absl::StatusOr<size_t> FindKind(const Field& field) const {
    RF_ASSIGN_OR_RETURN(const std::string name, field.As<std::string>());
    const auto found = std::ranges::find(kinds_, name, &Kind::name);
    if (found != kinds_.end()) return found - kinds_.begin();
    std::vector<std::string_view> names(kinds_.size());
    std::ranges::transform(kinds_, names.begin(), &Kind::name);
    return field.Error("there is no region ", Quote(name),
                       names.empty() ? "" : "; the nearest is " + Quote(NearestWord(name, names)));
  }

  absl::Status AddLink(const Field& entry) {
    RF_RETURN_IF_ERROR(entry.CheckKeys({"between", "from", "to", "delay_ms", "bandwidth_gbps"}));
    const std::optional<Field> pair = entry.Find("between");
    std::vector<Field> ends;
    if (pair) {
      RF_ASSIGN_OR_RETURN(ends, pair->Items());
    }
    for (const char* key : {"from", "to"}) {
      if (const std::optional<Field> end = entry.Find(key)) ends.push_back(*end);
    }
    if (ends.size() != 2)
      return entry.Error("a link has \"between: [A, B]\", or \"from\" and \"to\"");
    RF_ASSIGN_OR_RETURN(const size_t from, FindKind(ends[0]));
    RF_ASSIGN_OR_RETURN(const size_t to, FindKind(ends[1]));
    if (from == to && kinds_[from].count == 1) {
      return entry.Error("the link inside a region is its \"within\"");
    }
    RF_ASSIGN_OR_RETURN(const NetworkLink link, ReadFigures(entry));
    if (!links_.emplace(std::pair(from, to), link).second ||
        (pair && from != to && !links_.emplace(std::pair(to, from), link).second)) {
      return entry.Error("this link has been given before");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<NetworkLink> LinkOf(const Device& from, const Device& to) const {
    if (from.kind == to.kind && from.number == to.number) return *kinds_[from.kind].within;
    if (const auto link = links_.find({from.kind, to.kind}); link != links_.end()) {
      return link->second;
    }
    if (between_) return *between_;
    return file_.Error("there is no link from ", Quote(kinds_[from.kind].name), " to ",
                       Quote(kinds_[to.kind].name), "; list it, or give one \"between\" for all");
  }

  absl::StatusOr<Network> Expand() const {
    Network network(static_cast<int>(devices_.size()));
    for (int from = 0; from < network.size(); ++from) {
      const Kind& kind = kinds_[devices_[from].kind];
      network.regions.push_back(kind.count == 1 ? kind.name
                                                : Cat(kind.name, "_", devices_[from].number));
      for (int to = 0; to < network.size(); ++to) {
        if (from == to) continue;
        RF_ASSIGN_OR_RETURN(network.link(from, to), LinkOf(devices_[from], devices_[to]));
      }
    }
    return network;
  }

  const Field& file_;
  std::optional<NetworkLink> within_;
  std::optional<NetworkLink> between_;
  std::vector<Kind> kinds_;
  std::vector<Device> devices_;
  std::map<std::pair<size_t, size_t>, NetworkLink> links_;
};

}  // namespace

absl::StatusOr<Network> ReadRegions(const Field& file) { return RegionReader(file).Read(); }

}  // namespace rowfleet
