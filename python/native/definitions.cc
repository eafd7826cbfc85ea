// Binds what needs no connection: table definitions, policies, partition books and small helpers.
#include "kernels/reduce.h"
#include "net/host/host.h"
#include "partition/part_config.h"
#include "python/native/waiting.h"
#include "rowfleet/balance.h"

namespace rowfleet {
namespace {

using TypeList = std::vector<std::pair<std::string, std::vector<std::pair<int64_t, int64_t>>>>;

template <typename T>
T Attribute(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

Initializer ToInitializer(nb::handle given) {
  if (nb::hasattr(given, "value")) return Constant{Attribute<double>(given, "value")};
  const auto seed = Attribute<uint64_t>(given, "seed");
  if (nb::hasattr(given, "low")) {
    return Uniform{Attribute<double>(given, "low"), Attribute<double>(given, "high"), seed};
  }
  return Normal{Attribute<double>(given, "mean"), Attribute<double>(given, "stddev"), seed};
}

nb::tuple ToTuple(const Initializer& initializer) {
  if (const auto* uniform = std::get_if<Uniform>(&initializer)) {
    return nb::make_tuple("Uniform", uniform->low, uniform->high, uniform->seed);
  }
  if (const auto* normal = std::get_if<Normal>(&initializer)) {
    return nb::make_tuple("Normal", normal->mean, normal->stddev, normal->seed);
  }
  return nb::make_tuple("Constant", std::get<Constant>(initializer).value);
}

nb::tuple ToTuple(const Handler& handler) {
  return nb::make_tuple(handler.name, handler.parameters, static_cast<int>(handler.repeats));
}

std::optional<KeyedOptions> ToKeyedOptions(nb::handle given) {
  if (given.is_none()) return std::nullopt;
  return KeyedOptions{Attribute<std::optional<int64_t>>(given, "capacity"),
                      Attribute<int>(given, "admit_after"),
                      static_cast<Eviction>(Attribute<int>(given, "_evict_number")),
                      Attribute<std::optional<double>>(given, "ttl")};
}

nb::tuple ToTuple(const KeyedOptions& keyed) {
  return nb::make_tuple(keyed.capacity, keyed.admit_after, static_cast<int>(keyed.evict),
                        keyed.ttl);
}

std::vector<PartitionBook::TypeRanges> ToTypeRanges(const TypeList& list) {
  std::vector<PartitionBook::TypeRanges> types;
  for (const auto& [type, ranges] : list) {
    types.push_back({type});
    for (const auto& [start, end] : ranges) types.back().ranges.push_back({start, end});
  }
  return types;
}

void BindPolicy(nb::module_& module) {
  nb::class_<Policy>(module, "Policy")
      .def_prop_ro("name", &Policy::name)
      .def_prop_ro("rows", &Policy::rows)
      .def_prop_ro("partitions", &Policy::partitions)
      .def("rows_in", &Policy::RowsIn)
      .def("ids_in",
           [](const Policy& policy, int partition) {
             return ToBytes(policy.IdsIn(partition, 0, policy.RowsIn(partition)));
           })
      .def("locate", [](const Policy& policy, nb::handle array) {
        const Borrowed ids(array);
        Unwrap(policy.CheckIds(ids.as<int64_t>()));
        std::vector<int64_t> places;
        for (const int64_t id : ids.as<int64_t>()) {
          const Policy::Place place = policy.Locate(id);
          places.insert(places.end(), {place.partition, place.local_row});
        }
        return ToBytes(places);
      });
}

void BindBook(nb::module_& module) {
  const auto typed = [](const absl::StatusOr<PartitionBook::TypedId>& found) {
    Unwrap(found.status());
    return std::pair(found->policy, found->id);
  };
  nb::class_<PartitionBook>(module, "PartitionBook")
      .def_static(
          "from_ranges",
          [](const TypeList& nodes, const TypeList& edges) {
            return Unwrap(PartitionBook::FromRanges(ToTypeRanges(nodes), ToTypeRanges(edges)));
          })
      .def_static("from_maps",
                  [](int partitions, nb::handle nodes, nb::handle edges) {
                    return Unwrap(PartitionBook::FromMaps(partitions, Borrowed(nodes).as<int64_t>(),
                                                          Borrowed(edges).as<int64_t>()));
                  })
      .def_static("load",
                  [](const std::string& path) { return Unwrap(PartConfig::Load(path)).book; })
      .def("policies", [](const PartitionBook& book) { return book.policies(); })
      .def("policy", [](const PartitionBook& book,
                        std::string_view name) { return Unwrap(book.FindPolicy(name)); })
      .def("to_homogeneous", [](const PartitionBook& book, std::string_view policy,
                                int64_t id) { return Unwrap(book.ToHomogeneous(policy, id)); })
      .def("node_from_homogeneous", [=](const PartitionBook& book,
                                        int64_t id) { return typed(book.NodeFromHomogeneous(id)); })
      .def("edge_from_homogeneous", [=](const PartitionBook& book, int64_t id) {
        return typed(book.EdgeFromHomogeneous(id));
      });
}

}  // namespace

Handler ToHandler(nb::handle handler) {
  return {Attribute<std::string>(handler, "name"),
          Attribute<std::map<std::string, double>>(handler, "parameters"),
          static_cast<Repeats>(Attribute<int>(handler, "_repeats_number"))};
}

TableSpec ToTableSpec(nb::handle spec) {
  return {Attribute<std::string>(spec, "name"),
          Unwrap(ParseDType(Attribute<std::string>(spec, "dtype"))),
          Attribute<Shape>(spec, "shape"),
          Attribute<std::string>(spec, "policy"),
          Attribute<std::vector<double>>(spec, "weights"),
          ToInitializer(spec.attr("initializer")),
          ToHandler(spec.attr("push_handler")),
          ToHandler(spec.attr("pull_handler")),
          Attribute<std::string>(spec, "device"),
          ToKeyedOptions(spec.attr("keyed"))};
}

nb::dict ToDict(const TableInfo& info) {
  const TableSpec& spec = info.spec;
  nb::dict fields;
  fields["name"] = spec.name;
  fields["dtype"] = NameOf(spec.dtype);
  fields["shape"] = spec.shape;
  fields["policy"] = spec.policy;
  fields["weights"] = spec.weights;
  fields["initializer"] = ToTuple(spec.initializer);
  fields["push_handler"] = ToTuple(spec.push_handler);
  fields["pull_handler"] = ToTuple(spec.pull_handler);
  fields["device"] = spec.device;
  fields["keyed"] = nb::none();
  if (spec.keyed) fields["keyed"] = ToTuple(*spec.keyed);
  fields["state"] = info.state;
  return fields;
}

FleetConfig ToFleet(const std::vector<std::string>& addresses, int copies) {
  FleetConfig fleet{.copies = copies};
  for (const std::string& address : addresses)
    fleet.servers.push_back(Unwrap(Address::Parse(address)));
  return fleet;
}

void BindDefinitions(nb::module_& module) {
  BindPolicy(module);
  BindBook(module);
  module.def("read_ip_config", [](const std::string& path, int copies) {
    std::vector<std::string> addresses;
    const FleetConfig fleet = Unwrap(Unwrap(FleetConfig::Load(path)).WithCopies(copies));
    for (const Address& server : fleet.servers) addresses.push_back(server.ToString());
    return addresses;
  });
  module.def("is_this_host", [](const std::string& address) {
    return ThisHost().IsNamed(Unwrap(Address::Parse(address)).host);
  });
  module.def("balance",
             [](int64_t size, const std::vector<Bandwidth>& bandwidths, int64_t min_size) {
               const Balance balance = Unwrap(BalanceParts(size, bandwidths, min_size));
               return std::tuple(balance.parts, balance.bandwidths, balance.cost);
             });
  module.def("to_bfloat16", [](nb::handle array) {
    const Borrowed floats(array);
    std::vector<uint16_t> bits(floats.as<float>().size());
    Convert(floats.as<std::byte>().data(), DType::kFloat32, bits.size(),
            reinterpret_cast<std::byte*>(bits.data()), DType::kBFloat16);
    return ToBytes(bits);
  });
}

}  // namespace rowfleet
