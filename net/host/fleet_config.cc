#include "rowfleet/fleet_config.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/text_file.h"
#include "rowfleet/policy.h"

namespace rowfleet {
namespace {

absl::StatusOr<int> ParsePort(std::string_view text) {
  const std::optional<int64_t> port = ParseInteger(text);
  if (!port || *port < 1 || *port > 65535) {
    return InvalidArgument(Quote(text), " is not a port from 1 to 65535");
  }
  return static_cast<int>(*port);
}

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; }

absl::StatusOr<std::string> ParseIpv6(const std::string& text) {
  const std::string zone = text.substr(std::min(text.find('%'), text.size()));
  const std::string bare = text.substr(0, text.size() - zone.size());
  in6_addr binary{};
  if (bare.find('\0') != std::string::npos || inet_pton(AF_INET6, bare.c_str(), &binary) != 1 ||
      (!zone.empty() && !std::all_of(zone.begin() + 1, zone.end(), IsNameCharacter))) {
    return InvalidArgument(Quote(text), " is not an IPv6 address");
  }
  std::array<char, INET6_ADDRSTRLEN> shortest{};
  return inet_ntop(AF_INET6, &binary, shortest.data(), shortest.size()) + zone;
}

absl::StatusOr<std::string> ParseHost(const std::string& text) {
  if (text.find(':') != std::string::npos) return ParseIpv6(text);
  if (text.empty() || text.size() > 253 || !std::ranges::all_of(text, IsNameCharacter) ||
      text[0] == '-' || text[0] == '.' || text.find("..") != std::string::npos) {
    return InvalidArgument(Quote(text), " is not a host name or an IP address");
  }
  in_addr binary{};
  if (text.find_first_not_of("0123456789.") == std::string::npos &&
      inet_pton(AF_INET, text.c_str(), &binary) != 1) {
    return InvalidArgument(Quote(text), " is not an IPv4 address");
  }
  return absl::AsciiStrToLower(text);
}

absl::StatusOr<Address> ParseLine(std::span<const std::string_view> fields) {
  if (fields.size() > 2) {
    return InvalidArgument("expected \"host\", \"host port\" or \"host:port\", and found ",
                           fields.size(), " fields, the third being ", Quote(fields[2]));
  }
  if (fields.size() == 1) return Address::Parse(fields[0]);
  RF_ASSIGN_OR_RETURN(Address address, Address::Parse(fields[0], 0));
  if (address.port != 0) {
    return InvalidArgument(Quote(fields[0]), " has a port already, and is followed by ",
                           Quote(fields[1]));
  }
  RF_ASSIGN_OR_RETURN(address.port, ParsePort(fields[1]));
  return address;
}

absl::Status CheckCopies(int copies) {
  if (copies >= 1 && copies <= kMaxCopies) return absl::OkStatus();
  return InvalidArgument("the number of copies is ", copies, ", outside [1, ", kMaxCopies, "]");
}

absl::Status CheckPlacement(const FleetConfig& fleet) {
  if (std::ssize(fleet.placement) != fleet.size()) {
    return InvalidArgument("the placement is for ", fleet.placement.size(),
                           " servers, and the fleet has ", fleet.size());
  }
  std::set<std::pair<int, int>> placed;
  for (int id = 0; id < fleet.size(); ++id) {
    const int partition = fleet.placement[id];
    const int copy = id % fleet.copies;
    if (partition < 0 || partition >= fleet.partitions() ||
        (copy == 0 && partition != id / fleet.copies) || !placed.emplace(partition, copy).second) {
      return InvalidArgument("the placement cannot give server ", id, " copy ", copy,
                             " of partition ", partition, "; leave it empty");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text, int default_port) {
  std::string_view host = text;
  std::string_view rest;
  if (const size_t close = text.find(']'); text.starts_with('[') && close != text.npos) {
    host = text.substr(1, close - 1);
    rest = text.substr(close + 1);
  } else if (std::ranges::count(text, ':') == 1) {
    host = text.substr(0, text.find(':'));
    rest = text.substr(host.size());
  }
  Address address{.port = default_port};
  RF_ASSIGN_OR_RETURN(address.host, ParseHost(std::string(host)));
  if (rest.empty()) return address;
  if (rest[0] != ':') return InvalidArgument("expected \":port\", and found ", Quote(rest));
  RF_ASSIGN_OR_RETURN(address.port, ParsePort(rest.substr(1)));
  return address;
}

std::string Address::ToString() const {
  return host.find(':') == std::string::npos ? Cat(host, ":", port) : Cat("[", host, "]:", port);
}

absl::StatusOr<FleetConfig> FleetConfig::Parse(std::string_view text) {
  FleetConfig config;
  std::map<std::string, int64_t> lines;
  RF_RETURN_IF_ERROR(ForEachLine(text, [&](int64_t line, std::span<const std::string_view> fields) {
    RF_ASSIGN_OR_RETURN(Address address, ParseLine(fields));
    if (const auto [first, fresh] = lines.emplace(address.ToString(), line); !fresh) {
      return InvalidArgument(address.ToString(), " is on line ", first->second,
                             " too; servers on one host need different ports");
    }
    if (config.partitions() == kMaxPartitions) {
      return InvalidArgument("a fleet has at most ", kMaxPartitions, " servers");
    }
    config.servers.push_back(std::move(address));
    return absl::OkStatus();
  }));
  if (config.servers.empty()) {
    return InvalidArgument("it lists no server; write one to a line, as in \"10.0.0.1 30050\"");
  }
  return config;
}

absl::StatusOr<FleetConfig> FleetConfig::Load(const std::string& path) {
  RF_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  return Annotate(Parse(text), "ip_config ", Quote(path));
}

std::string FleetConfig::ToString() const {
  std::string text;
  for (int id = 0; id < size(); id += copies) {
    text += Cat(servers[id].host, " ", servers[id].port, "\n");
  }
  return text;
}

absl::Status FleetConfig::Check() const {
  if (servers.empty()) return InvalidArgument("the fleet has no servers");
  RF_RETURN_IF_ERROR(CheckCopies(copies));
  if (size() % copies != 0) {
    return InvalidArgument(size(), " servers cannot be ", copies, " copies of each partition");
  }
  return placement.empty() ? absl::OkStatus() : CheckPlacement(*this);
}

absl::StatusOr<FleetConfig> FleetConfig::WithCopies(int count) const {
  RF_RETURN_IF_ERROR(Check());
  RF_RETURN_IF_ERROR(CheckCopies(count));
  FleetConfig fleet{.copies = count};
  std::map<std::string, std::string> owners;
  for (int machine = 0; machine < partitions(); ++machine) {
    const Address& first = servers[ServerOf(machine, 0)];
    const std::string need = Cat("with ", count, " copies, ", first.ToString(), " needs the ports ",
                                 first.port, " to ", first.port + count - 1);
    if (first.port + count - 1 > 65535) return InvalidArgument(need, ", and the last is 65535");
    for (int copy = 0; copy < count; ++copy) {
      const Address& server = fleet.servers.emplace_back(Address{first.host, first.port + copy});
      if (const auto [owner, fresh] = owners.emplace(server.ToString(), first.ToString()); !fresh) {
        return InvalidArgument(need, ", and ", owner->second, " needs ", server.port,
                               " too; space the ports of one host ", count, " apart");
      }
    }
  }
  return fleet;
}

}  // namespace rowfleet
