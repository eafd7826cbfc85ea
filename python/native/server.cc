// A server in the Python process, whose handlers and fills are Python functions.
#include "rowfleet/server.h"

#include <stdexcept>
#include <thread>

#include "base/interrupt.h"
#include "base/mutex.h"
#include "base/status.h"
#include "python/native/waiting.h"
#include "rowfleet/preload.h"

namespace rowfleet {
namespace {

// Handlers get copies of the server's memory, as Python code may keep a reference past the call.
nb::bytearray CopyOf(const void* data, size_t bytes) { return nb::bytearray(data, bytes); }

template <typename Byte>
nb::tuple CopyOf(const BasicTensorView<Byte>& view) {
  return nb::make_tuple(CopyOf(view.data(), view.size() * SizeOf(view.dtype())),
                        NameOf(view.dtype()), view.shape());
}

// Keeps the Python handlers and fill functions alive. Each handler holds a copy of `users`. One
// that is stuck outlives its server, and the functions are then never released.
struct PythonFunctions {
  PythonFunctions(nb::dict given, std::weak_ptr<void> of)
      : options(std::move(given)), users(std::move(of)) {}
  PythonFunctions(PythonFunctions&&) noexcept = default;
  ~PythonFunctions() {
    if (!users.expired()) options.release();
  }

  nb::dict options;
  std::weak_ptr<void> users;
};

// Calls `function`, and copies the bytes that it returns into `call.rows`.
void CallPython(nb::handle function, const HandlerCall& call) {
  const nb::gil_scoped_acquire gil;
  try {
    const Borrowed result(CallOrPark(
        function,
        nb::make_tuple(call.table, call.parameters, CopyOf(call.ids.data(), call.ids.size_bytes()),
                       CopyOf(call.rows), CopyOf(call.values))));
    const std::span bytes = result.as<std::byte>();
    if (bytes.size() != call.rows.size() * SizeOf(call.rows.dtype())) {
      throw std::runtime_error("it gave another number of rows");
    }
    std::ranges::copy(bytes, call.rows.data());
  } catch (const nb::python_error& error) {
    throw std::runtime_error(nb::repr(error.value()).c_str());
  }
}

ServerOptions ToServerOptions(const nb::dict& given, const std::shared_ptr<void>& users) {
  ServerOptions options{.fleet = ToFleet(nb::cast<std::vector<std::string>>(given["addresses"]),
                                         nb::cast<int>(given["copies"]))};
  ReadOption(given, "server_id", options.server_id);
  ReadOption(given, "bind", options.bind);
  ReadOption(given, "token", options.token);
  ReadOption(given, "insecure", options.insecure);
  ReadOption(given, "num_clients", options.num_clients);
  ReadOption(given, "client_timeout", options.client_timeout);
  ReadOption(given, "handler_timeout", options.handler_timeout);
  ReadOption(given, "threads", options.threads);
  ReadOption(given, "max_memory", options.max_memory);
  ReadOption(given, "device", options.device);
  ReadOption(given, "bandwidth", options.bandwidth);
  ReadOption(given, "plugins", options.plugins);
  ReadOption(given, "book", options.book);
  ReadOption(given, "min_copies", options.min_copies);
  ReadOption(given, "lease", options.lease);
  ReadOption(given, "failure_timeout", options.failure_timeout);
  ReadOption(given, "max_lag", options.max_lag);
  ReadOption(given, "log_tail", options.log_tail);
  ReadOption(given, "rebalance_after", options.rebalance_after);
  ReadOption(given, "handover_timeout", options.handover_timeout);
  ReadOption(given, "coordinator", options.coordinator);
  ReadOption(given, "program", options.program);
  ReadOption(given, "checkpoint_dir", options.checkpoint_dir);
  ReadOption(given, "checkpoint_every", options.checkpoint_every);
  ReadOption(given, "keep_checkpoints", options.keep_checkpoints);
  ReadOption(given, "checkpoint_incremental", options.checkpoint_incremental);
  ReadOption(given, "checkpoint_timeout", options.checkpoint_timeout);
  ReadOption(given, "checkpoint_buffer", options.checkpoint_buffer);
  ReadOption(given, "restore", options.restore);
  ReadOption(given, "restore_part_config", options.restored_graph.part_config);
  ReadOption(given, "restore_ids", options.restored_graph.table_types);
  options.tls = ReadTls(given, "tls");
  ReadOption(given, "mutual_tls", options.mutual_tls);
  options.etcd_tls = ReadTls(given, "etcd");
  ReadOption(given, "metrics_port", options.metrics_port);
  ReadOption(given, "max_tables", options.max_tables);
  ReadOption(given, "max_clients", options.max_clients);
  if (const nb::object path = given["part_config"]; !path.is_none()) {
    Unwrap(AddPartConfig(nb::cast<std::string>(path), options));
  }
  for (const auto& [key, handlers] : {std::pair("push_handlers", &options.handlers.push),
                                      std::pair("pull_handlers", &options.handlers.pull)}) {
    for (const auto [name, function] : nb::cast<nb::dict>(given[key])) {
      (*handlers)[nb::cast<std::string>(name)] = [python = nb::handle(function),
                                                  users](const HandlerCall& call) {
        CallPython(python, call);
      };
    }
  }
  for (const nb::handle table : given["tables"]) {
    PreloadedTable& preloaded = options.tables.emplace_back(PreloadedTable{ToTableSpec(table[0])});
    const nb::handle fill = table[1];
    if (fill.is_none()) continue;
    preloaded.fill = [fill, name = preloaded.spec.name](Ids ids, const MutableTensorView& rows) {
      CallPython(fill, {name, {}, ids, rows, {}});
      return absl::OkStatus();
    };
  }
  return options;
}

// Server::Wait() cannot be interrupted, so a thread waits there, and callers wait for that.
class HostedServer {
 public:
  explicit HostedServer(std::unique_ptr<Server> server)
      : server_(std::move(server)), thread_([this] {
          status_ = server_->Wait();
          Take().reset();
          ended_.Set();
        }) {}

  ~HostedServer() {
    Stop();
    thread_.join();
  }

  void Stop() {
    MutexLock lock(mutex_);
    if (server_ != nullptr) server_->Stop();
  }

  // Once it returns OK or the server's error, no Python function is called any more. A handler that
  // is stuck may still be running.
  absl::Status Wait() const {
    while (!ended_.WaitUntil(Interruptible::NextCheck()))
      RF_RETURN_IF_ERROR(Interruptible::Check());
    return status_;
  }

 private:
  std::unique_ptr<Server> Take() {
    MutexLock lock(mutex_);
    return std::move(server_);
  }

  Mutex mutex_;
  std::unique_ptr<Server> server_;  // Only `thread_` resets it.
  absl::Status status_;
  Event ended_;
  std::thread thread_;
};

struct PyServer {
  PythonFunctions functions;
  Threaded<HostedServer> server;
};

}  // namespace

void BindServer(nb::module_& module) {
  nb::class_<PyServer>(module, "Server")
      .def("__init__",
           [](PyServer* self, const nb::dict& given) {
             const std::shared_ptr<void> users = std::make_shared<bool>();
             const ServerOptions options = ToServerOptions(given, users);
             auto server =
                 std::make_unique<HostedServer>(Blocking([&] { return Server::Start(options); }));
             new (self) PyServer{{given, users}, Threaded(std::move(server))};
           })
      .def("stop", [](const PyServer& self) { RunInterruptibly([&] { self.server->Stop(); }); })
      .def("wait", [](const PyServer& self) { Blocking([&] { return self.server->Wait(); }); });
}

}  // namespace rowfleet
