#include "rowfleet/network.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/document.h"
#include "partition/network/link_limits.h"
#include "partition/network/regions.h"

namespace rowfleet {
namespace {

constexpr int kNetworkFormat = 1;

struct MatrixKind {
  const char* key;
  double NetworkLink::*figure;
  absl::Status (*check)(double);
};

constexpr std::array<MatrixKind, 2> kMatrices = {
    {{"delay_ms", &NetworkLink::delay_ms, CheckDelay},
     {"bandwidth_gbps", &NetworkLink::bandwidth_gbps, CheckBandwidth}}};

absl::StatusOr<std::vector<Field>> OneForEachDevice(const Field& list, int devices) {
  RF_ASSIGN_OR_RETURN(std::vector<Field> items, list.Items());
  if (std::ssize(items) == devices) return items;
  return list.Expected(Cat("one entry for each of the ", devices, " devices"));
}

absl::Status ReadMatrix(const Field& file, const MatrixKind& kind, Network& network) {
  RF_ASSIGN_OR_RETURN(const Field matrix, file.Get(kind.key));
  RF_ASSIGN_OR_RETURN(const auto rows, OneForEachDevice(matrix, network.size()));
  for (int from = 0; from < network.size(); ++from) {
    RF_ASSIGN_OR_RETURN(const auto cells, OneForEachDevice(rows[from], network.size()));
    for (int to = 0; to < network.size(); ++to) {
      if (from == to && cells[to].is_null()) continue;
      RF_ASSIGN_OR_RETURN(const double figure, cells[to].As<double>());
      if (from == to && figure >= 0) continue;
      if (const absl::Status status = kind.check(figure); !status.ok()) {
        return cells[to].Error(status.message());
      }
      network.link(from, to).*kind.figure = figure;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ReadNames(const std::optional<Field>& list, int devices) {
  std::vector<std::string> names;
  if (!list) return names;
  RF_ASSIGN_OR_RETURN(const auto items, OneForEachDevice(*list, devices));
  for (const Field& item : items) {
    RF_ASSIGN_OR_RETURN(names.emplace_back(), item.AsName());
  }
  return names;
}

absl::StatusOr<Network> ReadMatrices(const Field& file) {
  RF_ASSIGN_OR_RETURN(const Field delays, file.Get("delay_ms"));
  RF_ASSIGN_OR_RETURN(const std::vector<Field> rows, delays.Items());
  if (rows.empty() || rows.size() > kMaxDevices) {
    return delays.Expected(Cat("1 to ", kMaxDevices, " rows"));
  }
  Network network(static_cast<int>(rows.size()));
  for (const MatrixKind& kind : kMatrices) RF_RETURN_IF_ERROR(ReadMatrix(file, kind, network));
  RF_ASSIGN_OR_RETURN(network.device_names, ReadNames(file.Find("devices"), network.size()));
  RF_ASSIGN_OR_RETURN(network.regions, ReadNames(file.Find("regions"), network.size()));
  return network;
}

std::string ToJsonText(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

absl::StatusOr<Network> Network::Load(const std::string& path) {
  RF_ASSIGN_OR_RETURN(const Field file, Field::Load("network", path));
  RF_RETURN_IF_ERROR(file.CheckFormat(kNetworkFormat));
  const bool has_matrices = file.Find("delay_ms") || file.Find("bandwidth_gbps");
  RF_ASSIGN_OR_RETURN(Network network, has_matrices ? ReadMatrices(file) : ReadRegions(file));
  if (const std::optional<Field> title = file.Find("name")) {
    RF_ASSIGN_OR_RETURN(network.name, title->AsName());
  }
  return network;
}

std::string Network::ToJson() const {
  std::string text = Cat("{\n  \"format\": ", kNetworkFormat);
  if (!name.empty()) text += ",\n  \"name\": " + ToJsonText(name);
  if (!device_names.empty()) text += ",\n  \"devices\": " + ToJsonText(device_names);
  if (!regions.empty()) text += ",\n  \"regions\": " + ToJsonText(regions);
  for (const MatrixKind& kind : kMatrices) {
    text += Cat(",\n  \"", kind.key, "\": [");
    for (int from = 0; from < size_; ++from) {
      std::vector<double> row(size_);
      for (int to = 0; to < size_; ++to) row[to] = link(from, to).*kind.figure;
      text += Cat(from == 0 ? "" : ",", "\n    ", ToJsonText(row));
    }
    text += "\n  ]";
  }
  return text + "\n}\n";
}

absl::Status Network::Check() const {
  for (const std::vector<std::string>* names : {&device_names, &regions}) {
    if (!names->empty() && std::ssize(*names) != size_) {
      return InvalidArgument("there are ", names->size(), " names for ", size_, " devices");
    }
  }
  for (int from = 0; from < size_; ++from) {
    for (int to = 0; to < size_; ++to) {
      if (from == to) continue;
      for (const MatrixKind& kind : kMatrices) {
        RF_RETURN_IF_ERROR(
            Annotate(kind.check(link(from, to).*kind.figure), "from device ", from, " to ", to));
      }
    }
  }
  return absl::OkStatus();
}

double Network::BandwidthOf(int device) const {
  std::vector<double> links;
  for (int other = 0; other < size_; ++other) {
    if (other == device) continue;
    links.push_back(
        std::min(link(device, other).bandwidth_gbps, link(other, device).bandwidth_gbps));
  }
  std::sort(links.begin(), links.end());
  return links.empty() ? 0 : links[links.size() / 2];
}

}  // namespace rowfleet
