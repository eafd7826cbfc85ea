// Binds Client and Table. Pulls and pushes are in row_calls.cc, and calls on keys in keys.cc.
#include "base/interrupt.h"
#include "python/native/waiting.h"

namespace rowfleet {
namespace {

using PyClient = Threaded<Client>;
using PyTable = Threaded<Table>;

ClientOptions ToClientOptions(const nb::dict& given) {
  ClientOptions options;
  ReadOption(given, "job", options.job);
  ReadOption(given, "role", options.role);
  ReadOption(given, "rank", options.rank);
  ReadOption(given, "world_size", options.world_size);
  ReadOption(given, "roles", options.roles);
  ReadOption(given, "observer", options.observer);
  ReadOption(given, "token", options.token);
  options.tls = ReadTls(given, "tls");
  ReadOption(given, "same_host", options.same_host);
  ReadOption(given, "connect_timeout", options.connect_timeout);
  ReadOption(given, "outage_timeout", options.outage_timeout);
  ReadOption(given, "timeout", options.timeout);
  ReadOption(given, "barrier_timeout", options.barrier_timeout);
  ReadOption(given, "chunk_bytes", options.chunk_bytes);
  return options;
}

// Without `copies`, `addresses` has just one server, which is asked for the rest of the fleet.
PyClient Connect(const std::vector<std::string>& addresses, std::optional<int> copies,
                 const nb::dict& given) {
  const FleetConfig fleet = ToFleet(addresses, copies.value_or(1));
  const ClientOptions options = ToClientOptions(given);
  return PyClient(Blocking([&] {
    return copies ? Client::Connect(fleet, options) : Client::Connect(fleet.servers.at(0), options);
  }));
}

// Returns how many neighbours each query has, and the bytes of their ids and of their scores.
nb::tuple FindNearest(const PyTable& table, nb::handle given, const std::string& dtype_name,
                      int64_t k, int metric) {
  const Borrowed memory(given);
  const std::span<std::byte> bytes = memory.as<std::byte>();
  const DType dtype = Unwrap(ParseDType(dtype_name));
  Shape shape = table->shape();
  shape[0] = bytes.size() / (table->row_elements() * SizeOf(dtype));
  const TensorView queries(bytes.data(), dtype, std::move(shape));
  const Neighbors best =
      Blocking([&] { return table->Nearest(queries, k, static_cast<Metric>(metric)); });
  return nb::make_tuple(best.k, ToBytes(best.ids), ToBytes(best.scores));
}

void BindTable(nb::module_& module) {
  const auto setter = [](absl::Status (Table::*set)(const Handler&) const) {
    return [set](const PyTable& table, nb::handle given) {
      const Handler handler = ToHandler(given);
      Blocking([&] { return (*table.*set)(handler); });
    };
  };
  nb::class_<PyTable>(module, "Table")
      .def("attributes",
           [](const PyTable& table) {
             return std::tuple(table->name(), NameOf(table->dtype()), table->shape(),
                               table->policy(), table->created());
           })
      .def("size", [](const PyTable& table) { return Blocking([&] { return table->Size(); }); })
      .def("with_missing_as_zeros",
           [](const PyTable& table) { return PyTable(table->WithMissing(Missing::kZeros)); })
      .def("nearest", FindNearest)
      .def("count_nonzero",
           [](const PyTable& table) { return Blocking([&] { return table->CountNonzero(); }); })
      .def("set_push_handler", setter(&Table::SetPushHandler))
      .def("claim_push_handler", setter(&Table::ClaimPushHandler))
      .def("suggest_push_handler", setter(&Table::SuggestPushHandler))
      .def("set_pull_handler", setter(&Table::SetPullHandler))
      .def("make_read_only",
           [](const PyTable& table) { Blocking([&] { return table->MakeReadOnly(); }); })
      .def("set_cache",
           [](const PyTable& table, size_t max_bytes, std::optional<int64_t> staleness_ms) {
             CacheOptions options{max_bytes};
             if (staleness_ms) options.staleness = Duration(*staleness_ms);
             Blocking([&] { return table->SetCache(options); });
           })
      .def("cache_stats",
           [](const PyTable& table) {
             const CacheStats stats = table->cache_stats();
             return nb::make_tuple(stats.hits, stats.misses, stats.rows, stats.capacity);
           })
      .def("state",
           [](const PyTable& table, const std::string& name) {
             return PyTable(Blocking([&] { return table->State(name); }));
           })
      .def("describe", [](const PyTable& table) {
        return ToDict(Blocking([&] { return table->Describe(); }));
      });
}

nb::object CheckpointFields(const Checkpoint& one) {
  return nb::make_tuple(one.name, one.number, ToSeconds(one.saved.time_since_epoch()), one.metadata,
                        one.tables, one.partitions, one.bytes, one.automatic, one.parent);
}

void BindCheckpoints(nb::class_<PyClient>& type) {
  type.def("save_checkpoint",
           [](const PyClient& client, const std::string& name,
              const std::map<std::string, std::string>& metadata, bool incremental) {
             return CheckpointFields(Blocking([&] {
               return client->SaveCheckpoint({name, metadata, incremental});
             }));
           })
      .def("restore_checkpoint",
           [](const PyClient& client, const std::string& name) {
             return CheckpointFields(Blocking([&] { return client->RestoreCheckpoint(name); }));
           })
      .def("restore_tables",
           [](const PyClient& client, const std::string& name,
              const std::vector<std::string>& tables) {
             return CheckpointFields(Blocking([&] { return client->RestoreTables(name, tables); }));
           })
      .def("checkpoints",
           [](const PyClient& client) {
             nb::list all;
             for (const Checkpoint& one : Blocking([&] { return client->ListCheckpoints(); })) {
               all.append(CheckpointFields(one));
             }
             return all;
           })
      .def("restored_checkpoint", [](const PyClient& client) {
        const std::optional<Checkpoint> last =
            Blocking([&] { return client->RestoredCheckpoint(); });
        return last ? CheckpointFields(*last) : nb::none();
      });
}

}  // namespace

void BindClient(nb::module_& module) {
  BindTable(module);
  const auto plain = [](auto method) {
    return [method](const PyClient& client) { Blocking([&] { return (*client.*method)(); }); };
  };
  module.def("connect", Connect, nb::arg(), nb::arg().none(), nb::arg());
  module.def("is_forked", IsForked);
  nb::class_<PyClient> type(module, "Client");
  BindCheckpoints(type);
  type.def("identity",
           [](const PyClient& client) {
             return std::tuple(client->job(), client->role(), client->rank(), client->world_size());
           })
      .def("fleet",
           [](const PyClient& client) {
             std::vector<std::string> addresses;
             for (const Address& server : client->fleet().servers)
               addresses.push_back(server.ToString());
             return std::pair(addresses, client->fleet().copies);
           })
      .def("describe_job",
           [](const PyClient& client) {
             const JobInfo job = Blocking([&] { return client->DescribeJob(); });
             return std::tuple(job.world_sizes, job.global_rank, job.global_size);
           })
      .def("register_book",
           [](const PyClient& client, const PartitionBook& book) {
             Blocking([&] { return client->RegisterBook(book); });
           })
      .def("policy",
           [](const PyClient& client, const std::string& name) {
             return Blocking([&] { return client->FindPolicy(name); });
           })
      .def("create_table",
           [](const PyClient& client, nb::handle given, int if_exists) {
             const TableSpec spec = ToTableSpec(given);
             return PyTable(Blocking(
                 [&] { return client->CreateTable(spec, static_cast<IfExists>(if_exists)); }));
           })
      .def("table",
           [](const PyClient& client, const std::string& name) {
             return PyTable(Blocking([&] { return client->OpenTable(name); }));
           })
      .def("tables",
           [](const PyClient& client) {
             nb::list tables;
             for (const TableInfo& info : Blocking([&] { return client->ListTables(); }))
               tables.append(ToDict(info));
             return tables;
           })
      .def("delete_table",
           [](const PyClient& client, const std::string& name) {
             Blocking([&] { return client->DeleteTable(name); });
           })
      .def("flush", plain(&Client::Flush))
      .def("barrier", plain(&Client::Barrier))
      .def("barrier_all_roles", plain(&Client::BarrierAllRoles))
      .def("close_with_deadline",
           [](const PyClient& client) {
             Blocking([&] {
               const Interruptible scope(
                   [end = After(std::chrono::seconds(2))] { return Clock::now() > end; });
               const absl::Status status = client->Close();
               return absl::IsCancelled(status) ? absl::OkStatus() : status;
             });
           })
      .def("close", plain(&Client::Close));
}

}  // namespace rowfleet
