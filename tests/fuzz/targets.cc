#include "tests/fuzz/targets.h"

#include <filesystem>
#include <fstream>
#include <numeric>

#include "base/document.h"
#include "kernels/update.h"
#include "net/wire/rows_codec.h"
#include "partition/graph/input/edge_list.h"
#include "partition/part_config.h"
#include "rowfleet/fleet_config.h"
#include "rowfleet/network.h"
#include "server/checkpoint/table_reader.h"
#include "tensor/files/dgl_graph_file.h"
#include "tensor/files/dgl_tensors.h"

namespace rowfleet::fuzz {
namespace {

constexpr size_t kMostBytesRead = 1 << 16;

void Require(bool holds, const char* claim) {
  if (!holds) throw std::logic_error(claim);
}

std::string Put(const std::string& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::string Joined(const Pieces& pieces) {
  std::string all;
  for (const auto piece : pieces)
    all.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  return all;
}

// The first byte is the size of the pieces that the rest arrives in.
void Frames(const std::string& bytes, const std::string& /*folder*/) {
  if (bytes.empty()) return;
  const size_t step = 1 + static_cast<uint8_t>(bytes[0]);
  const std::string message = bytes.substr(1);
  std::vector<std::vector<char>> apart;  // So that a read past a piece is seen.
  InFrame frame;
  for (size_t at = 0; at < message.size(); at += step) {
    const std::string piece = message.substr(at, step);
    frame.pieces.push_back(
        std::as_bytes(std::span(apart.emplace_back(piece.begin(), piece.end()))));
  }
  ParseReply(frame).IgnoreError();
  const absl::StatusOr<RequestView> ours = ParseRequest(frame);
  v1::RowsRequest stock;
  if (!ours.ok() || !stock.ParseFromString(message)) return;
  Require(Joined(ours->ids) == stock.ids() && Joined(ours->rows) == stock.rows() &&
              ours->header.SerializeAsString() == stock.header().SerializeAsString(),
          "it reads what protobuf does");
}

void IpConfig(const std::string& bytes, const std::string& /*folder*/) {
  const absl::StatusOr<FleetConfig> fleet = FleetConfig::Parse(bytes);
  if (!fleet.ok()) return;
  Require(FleetConfig::Parse(fleet->ToString()).value_or(FleetConfig()) == *fleet,
          "it reads back what it writes");
  fleet->WithCopies(3).IgnoreError();
}

void Expressions(const std::string& bytes, const std::string& /*folder*/) {
  constexpr size_t kWidth = 3;
  static ThreadPool pool(1);
  for (const DType dtype : {DType::kFloat32, DType::kInt32}) {
    const Handler handler{bytes, bytes.find("lr") == std::string::npos
                                     ? decltype(Handler::parameters){}
                                     : decltype(Handler::parameters){{"lr", 2}}};
    Compile({bytes, handler.parameters, ExpressionSource::Use::kPull, dtype}).IgnoreError();
    const absl::StatusOr<UpdateRule> rule = UpdateRule::From(handler, dtype);
    if (!rule.ok() || rule->kind != UpdateRule::Kind::kExpression) continue;
    std::vector<StateSpec> specs = rule->State(dtype, {1, kWidth});
    specs.push_back({"", dtype, {}});
    std::vector<std::vector<std::byte>> memory;
    std::vector<RowArray> arrays;
    arrays.reserve(specs.size());
    for (const StateSpec& spec : specs) {
      arrays.push_back(
          {memory.emplace_back(kWidth * SizeOf(spec.dtype)).data(), spec.dtype, 1, kWidth});
    }
    const std::array<int32_t, kWidth> row = {0, -1, std::numeric_limits<int32_t>::min()};
    const auto* value = reinterpret_cast<const std::byte*>(row.data());
    RowVersions versions;
    ApplyUpdate({*rule, arrays.back(), std::span(arrays).first(arrays.size() - 1), &versions,
                 std::array<LocalRow, 2>{}, std::array{value, value}},
                pool);
  }
}

void EdgeLists(const std::string& bytes, const std::string& folder) {
  for (const Edge& edge :
       ReadEdgeList(Put(folder + "/edges", bytes)).value_or(std::vector<Edge>())) {
    Require(edge.source >= 0 && edge.target >= 0, "no id is negative");
  }
}

void TensorFiles(const std::string& bytes, const std::string& folder) {
  const std::string path = Put(folder + "/tensors", bytes);
  if (const absl::StatusOr<DglGraphFile> graph = DglGraphFile::Open(path); graph.ok()) {
    const absl::Status read = graph->ForEachBlock([](const DglGraphFile::Block& block) {
      Require(block.sources.size() == block.ids.size() && block.targets.size() == block.ids.size(),
              "each edge has two ends");
      return absl::OkStatus();
    });
    read.IgnoreError();
  }
  for (const auto& found : {FindTensors(path), FindDglTensors(path)}) {
    for (const StoredTensor& tensor : found.value_or(std::vector<StoredTensor>())) {
      if (tensor.shape.empty() || tensor.shape[0] == 0) continue;
      Require(tensor.row_bytes() <= bytes.size(), "a tensor lies within its file");
      std::vector<std::byte> rows(2 * tensor.row_bytes());
      Require(tensor.ReadRows(std::array<int64_t, 2>{0, tensor.shape[0] - 1}, rows.data()).ok(),
              "what it has found can be read");
    }
  }
}

// Beside the files of a real checkpoint, and with a checksum that fits.
void Manifests(const std::string& bytes, const std::string& folder) {
  std::filesystem::copy(
      ROWFLEET_SOURCE_DIR "/tests/data/checkpoint_1", folder,
      std::filesystem::copy_options::recursive | std::filesystem::copy_options::skip_existing);
  StreamChecksum sum;
  sum.Add(std::as_bytes(std::span(bytes)));
  Put(folder + "/manifest.json", bytes);
  Put(folder + "/manifest.xxh3", sum.Hex());
  const absl::StatusOr<SavedCheckpoint> saved = SavedCheckpoint::Load(folder);
  if (!saved.ok()) return;
  saved->Info();
  const Watch watch = absl::OkStatus;
  saved->CheckFiles(watch).IgnoreError();
  const absl::StatusOr<std::vector<Policy>> policies = saved->ReadPolicies(watch);
  for (int index = 0; policies.ok() && index < saved->manifest.tables_size(); ++index) {
    absl::StatusOr<TableReader> table = TableReader::Open(*saved, index, *policies, watch);
    if (!table.ok()) continue;
    const TableSpec& spec = table->spec();
    std::vector<std::byte> rows(
        std::min<size_t>(ByteSize(spec.dtype, spec.shape).value_or(0), kMostBytesRead));
    if (rows.empty() || rows.size() == kMostBytesRead) continue;
    std::vector<int64_t> ids(spec.shape[0]);
    std::iota(ids.begin(), ids.end(), 0);
    table->Read("", ids, {rows.data(), spec.dtype, spec.shape}).IgnoreError();
  }
}

// What fleet.yaml is read with, too.
void Documents(const std::string& bytes, const std::string& folder) {
  const std::string path = Put(folder + "/document", bytes);
  PartConfig::Load(path).IgnoreError();
  const absl::StatusOr<Network> network = Network::Load(path);
  Require(!network.ok() || network->Check().ok(), "a network is checked");
}

}  // namespace

const std::map<std::string, Target>& Targets() {
  static const std::map<std::string, Target> targets = {
      {"frames", Frames},        {"ip_config", IpConfig},       {"expressions", Expressions},
      {"edge_lists", EdgeLists}, {"tensor_files", TensorFiles}, {"manifests", Manifests},
      {"documents", Documents}};
  return targets;
}

}  // namespace rowfleet::fuzz
