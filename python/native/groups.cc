// Collectives and averaging, straight from and into Python's memory.
#include "python/native/pending_call.h"
#include "rowfleet/averager.h"

namespace rowfleet {
namespace {

using PyGroup = Threaded<Group>;
using PyAverager = Threaded<Averager>;

// Each tensor is a tuple of its memory, the name of its dtype, and its shape.
template <typename View>
std::vector<View> ToViews(nb::handle tensors, BorrowedBuffers& buffers) {
  const int flags = std::is_same_v<View, TensorView> ? PyBUF_SIMPLE : PyBUF_WRITABLE;
  std::vector<View> views;
  for (const nb::handle tensor : tensors) {
    views.emplace_back(buffers.emplace_back(tensor[0], flags).as<std::byte>().data(),
                       Unwrap(ParseDType(nb::cast<std::string_view>(tensor[1]))),
                       nb::cast<Shape>(tensor[2]));
  }
  return views;
}

// The numbers are those of _Kind in group.py.
enum class RoundKind { kAllReduce, kReduce, kBroadcast, kAllGather, kReduceScatter };

// One collective call, read from a tuple of its kind, inputs, outputs, root, op, strategy and
// compression. A call that works in place has only outputs.
struct RoundCall {
  RoundCall(const nb::tuple& call, BorrowedBuffers& buffers)
      : kind(static_cast<RoundKind>(nb::cast<int>(call[0]))),
        inputs(ToViews<TensorView>(call[1], buffers)),
        outputs(ToViews<MutableTensorView>(call[2], buffers)),
        root(nb::cast<PeerId>(call[3])),
        options{Unwrap(ParseCollectiveOp(nb::cast<std::string_view>(call[4]))),
                Unwrap(Strategy::Parse(nb::cast<std::string_view>(call[5]))),
                Unwrap(ParseCompression(nb::cast<std::string_view>(call[6])))} {}

  Future Start(const Group& group) const {
    switch (kind) {
      case RoundKind::kAllReduce:
        return group.AllReduceAsync(outputs, options);
      case RoundKind::kReduce:
        return group.ReduceAsync(outputs, root, options);
      case RoundKind::kBroadcast:
        return group.BroadcastAsync(outputs, root, options.strategy);
      case RoundKind::kAllGather:
        return group.AllGatherAsync(inputs, outputs, options.strategy);
      default:
        return group.ReduceScatterAsync(inputs, outputs, options);
    }
  }

  RoundKind kind;
  std::vector<TensorView> inputs;
  std::vector<MutableTensorView> outputs;
  PeerId root;
  ReduceOptions options;
};

// Receives a broadcast whose shapes are not known beforehand. The pending call shares ownership of
// the tensors, as it may outlive this object.
struct ReceivedTensors {
  std::shared_ptr<std::vector<ReceivedTensor>> tensors =
      std::make_shared<std::vector<ReceivedTensor>>();
};

NodeOptions ToNodeOptions(const nb::dict& given) {
  NodeOptions options;
  ReadOption(given, "listen", options.listen);
  ReadOption(given, "bind", options.bind);
  ReadOption(given, "advertise", options.advertise);
  ReadOption(given, "bandwidth", options.bandwidth);
  ReadOption(given, "silence_timeout", options.silence_timeout);
  return options;
}

PyGroup JoinGroup(const Threaded<Client>& client, const std::string& name, const nb::dict& given) {
  GroupOptions options{.node = ToNodeOptions(given)};
  ReadOption(given, "nodes", options.nodes);
  ReadOption(given, "peers", options.peers);
  ReadOption(given, "all_or_nothing", options.all_or_nothing);
  if (!given["timeout"].is_none()) ReadOption(given, "timeout", options.timeout.emplace());
  return PyGroup(Blocking([&] { return client->JoinGroup(name, options); }));
}

PyAverager MakeAverager(const Threaded<Client>& client, const std::string& key,
                        const nb::dict& given) {
  AveragerOptions options{.node = ToNodeOptions(given)};
  std::string strategy;
  std::string compression;
  ReadOption(given, "target_size", options.target_size);
  ReadOption(given, "min_size", options.min_size);
  ReadOption(given, "window", options.window);
  ReadOption(given, "dimensions", options.dimensions);
  ReadOption(given, "strategy", strategy);
  ReadOption(given, "compression", compression);
  ReadOption(given, "share", options.share);
  options.strategy = Unwrap(Strategy::Parse(strategy));
  options.compression = Unwrap(ParseCompression(compression));
  return PyAverager(Blocking([&] { return client->MakeAverager(key, options); }));
}

void BindGroup(nb::module_& module) {
  nb::class_<ReceivedTensors>(module, "ReceivedTensors")
      .def(nb::init<>())
      .def("take", [](const ReceivedTensors& received) {
        nb::list tensors;
        for (ReceivedTensor& tensor : *received.tensors) {
          const std::vector<std::byte> bytes = std::move(tensor.bytes);
          tensors.append(nb::make_tuple(nb::bytearray(bytes.data(), bytes.size()),
                                        NameOf(tensor.dtype), tensor.shape));
        }
        return tensors;
      });
  nb::class_<PyGroup>(module, "Group")
      .def("attributes",
           [](const PyGroup& group) {
             return std::tuple(group->name(), group->id(), group->nodes(), group->peers(),
                               group->own_peers());
           })
      .def("for_peer",
           [](const PyGroup& group, PeerId peer) { return PyGroup(Unwrap(group->ForPeer(peer))); })
      .def("start",
           [](const PyGroup& group, const nb::tuple& given) {
             BorrowedBuffers buffers;
             const RoundCall call(given, buffers);
             return new PendingCall(std::move(buffers), [&] { return call.Start(*group); });
           })
      .def("receive",
           [](const PyGroup& group, const ReceivedTensors& received, std::string_view text) {
             const Strategy strategy = Unwrap(Strategy::Parse(text));
             return new PendingCall(
                 {}, [&] { return group->ReceiveAsync(*received.tensors, strategy); },
                 received.tensors);
           })
      .def("decline",
           [](const PyGroup& group, const std::string& reason) {
             return new PendingCall({}, [&] { return group->Decline(reason); });
           })
      .def("wait",
           [](const PyGroup& group, const PendingCall& call) {
             Blocking([&] { return group->Await(call.future()); });
           })
      .def("abandon", [](const PyGroup& group) { RunInterruptibly([&] { group->Abandon(); }); })
      .def("finish", [](const PyGroup& group) { Blocking([&] { return group->Finish(); }); });
}

void BindAverager(nb::module_& module) {
  nb::class_<PyAverager>(module, "Averager")
      .def("average",
           [](const PyAverager& averager, const nb::list& tensors, double weight,
              const nb::bytes& payload, int64_t ms) {
             BorrowedBuffers buffers;
             const std::vector views = ToViews<MutableTensorView>(tensors, buffers);
             const AverageOptions options{weight, std::string(payload.c_str(), payload.size()),
                                          Duration(ms)};
             const Averaged averaged = Blocking([&] { return averager->Average(views, options); });
             nb::list members;
             for (const Averaged::Member& one : averaged.members) {
               members.append(nb::make_tuple(one.label, one.weight, one.bandwidth,
                                             nb::bytes(one.payload.data(), one.payload.size())));
             }
             return nb::make_tuple(averaged.group_id, members, averaged.position, averaged.rounds);
           })
      .def("fetch",
           [](const PyAverager& averager, const nb::list& tensors, int64_t ms) {
             BorrowedBuffers buffers;
             const std::vector views = ToViews<MutableTensorView>(tensors, buffers);
             return Blocking([&] { return averager->Fetch(views, Duration(ms)); });
           })
      .def("close",
           [](const PyAverager& averager) { RunInterruptibly([&] { averager->Close(); }); });
}

}  // namespace

void BindGroups(nb::module_& module) {
  BindGroup(module);
  BindAverager(module);
  module.def("join_group", JoinGroup);
  module.def("make_averager", MakeAverager);
}

}  // namespace rowfleet
