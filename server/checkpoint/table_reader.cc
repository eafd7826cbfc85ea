#include "server/checkpoint/table_reader.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "base/status.h"
#include "net/wire/table_codec.h"
#include "tensor/files/safetensors.h"

namespace rowfleet {
namespace {

// Reads a tensor that lists ascending rows, each below `limit`.
absl::StatusOr<std::vector<int64_t>> ReadRowIndex(const StoredTensor& tensor, int64_t limit,
                                                  const Watch& watch) {
  constexpr size_t kRowsInBlock = 1 << 17;
  const auto malformed = [&] {
    return FailedPrecondition(tensor.Describe(), " does not list ascending rows below ", limit);
  };
  if (tensor.shape.size() != 1 || (tensor.dtype != DType::kInt32 && tensor.dtype != DType::kInt64))
    return malformed();
  const size_t width = SizeOf(tensor.dtype);
  std::vector<int64_t> rows(tensor.shape[0]);
  std::vector<int64_t> places;
  std::vector<std::byte> block;
  for (size_t at = 0; at < rows.size(); at += places.size()) {
    RF_RETURN_IF_ERROR(watch());
    places.resize(std::min(kRowsInBlock, rows.size() - at));
    std::iota(places.begin(), places.end(), at);
    block.resize(places.size() * width);
    RF_RETURN_IF_ERROR(DiskFault(tensor.ReadRows(places, block.data())));
    for (size_t i = 0; i < places.size(); ++i) std::memcpy(&rows[at + i], &block[i * width], width);
  }
  if (std::ranges::adjacent_find(rows, std::greater_equal()) != rows.end() ||
      (!rows.empty() && (rows.front() < 0 || rows.back() >= limit))) {
    return malformed();
  }
  return rows;
}

}  // namespace

absl::StatusOr<TableReader> TableReader::Open(const SavedCheckpoint& checkpoint, int index,
                                              const std::vector<Policy>& policies, Watch watch) {
  const v1::Manifest::SavedTable& saved = checkpoint.manifest.tables(index);
  RF_ASSIGN_OR_RETURN(TableSpec spec, FromProto(saved.spec()));
  const auto book = std::ranges::find(policies, spec.policy, &Policy::name);
  const absl::StatusOr<Policy> policy = book != policies.end() ? *book : FromProto(saved.outline());
  if (!policy.ok() || policy->rows() != spec.shape[0] ||
      policy->partitions() != saved.parts_size()) {
    return FailedPrecondition("the manifest's policy for ", Quote(spec.name),
                              " does not fit its shape and its parts");
  }
  return TableReader(checkpoint, std::move(spec), *policy, std::move(watch));
}

absl::StatusOr<TableReader::Layer> TableReader::OpenLayer(const SavedCheckpoint& link,
                                                          int partition,
                                                          const MutableTensorView& like) {
  const auto& tables = link.manifest.tables();
  const auto table = std::find_if(tables.begin(), tables.end(), [&](const auto& saved) {
    return saved.spec().name() == spec_.name && saved.parts_size() == policy_.partitions();
  });
  if (table == tables.end()) {
    return FailedPrecondition(Quote(link.folder), " lacks the rows of ", Quote(spec_.name),
                              " that a later checkpoint builds on");
  }
  const v1::Manifest::File& listed = table->parts(partition);
  const std::string path = Cat(link.folder, "/", listed.name());
  if (!files_.contains(path)) {
    RF_ASSIGN_OR_RETURN(const InputFile file, OpenVerified(link.folder, listed, watch_));
    absl::StatusOr<std::vector<StoredTensor>> tensors = FindSafetensors(file, "");
    RF_RETURN_IF_ERROR(DiskFault(tensors.status()));
    files_[path] = *std::move(tensors);
  }
  const std::vector<StoredTensor>& tensors = files_[path];
  Shape shape(like.shape().begin(), like.shape().end());
  shape[0] = policy_.RowsIn(partition);
  std::optional<std::vector<int64_t>> rows;
  const auto index = std::ranges::find(tensors, SavedIndexName(state_), &StoredTensor::name);
  if (index != tensors.end()) {
    RF_ASSIGN_OR_RETURN(rows, ReadRowIndex(*index, shape[0], watch_));
    shape[0] = index->shape[0];
  }
  const std::string name = SavedTensorName(state_);
  for (const StoredTensor& tensor : tensors) {
    if (tensor.name == name && tensor.dtype == like.dtype() && tensor.shape == shape)
      return Layer{tensor, std::move(rows)};
  }
  return FailedPrecondition(Quote(path), " has no ", Quote(name), " of ", NameOf(like.dtype()), " ",
                            FormatShape(shape));
}

absl::Status TableReader::ReadShare(int partition, std::span<const int64_t> rows,
                                    const MutableTensorView& like, std::byte* out) {
  if (!layers_.contains(partition)) {
    std::vector<Layer> layers;
    for (const SavedCheckpoint* link = checkpoint_; layers.empty() || layers.back().index;
         link = link->parent.get()) {
      if (link == nullptr) {
        return FailedPrecondition("no checkpoint in the chain of ", Quote(checkpoint_->folder),
                                  " has all the rows of ", Quote(spec_.name));
      }
      RF_ASSIGN_OR_RETURN(layers.emplace_back(), OpenLayer(*link, partition, like));
    }
    std::reverse(layers.begin(), layers.end());
    layers_[partition] = std::move(layers);
  }
  std::vector<std::byte> block;
  for (const Layer& layer : layers_[partition]) {
    RF_RETURN_IF_ERROR(watch_());
    if (!layer.index) {
      RF_RETURN_IF_ERROR(DiskFault(layer.tensor.ReadRows(rows, out)));
      continue;
    }
    const std::vector<int64_t>& index = *layer.index;
    std::vector<int64_t> places;    // In the layer.
    std::vector<size_t> positions;  // In `rows`.
    auto listed = std::ranges::lower_bound(index, rows.front());
    for (size_t i = 0; i < rows.size(); ++i) {
      while (listed != index.end() && *listed < rows[i]) ++listed;
      if (listed == index.end()) break;
      if (*listed != rows[i]) continue;
      places.push_back(listed - index.begin());
      positions.push_back(i);
    }
    if (places.empty()) continue;
    const size_t row_bytes = layer.tensor.row_bytes();
    block.resize(places.size() * row_bytes);
    RF_RETURN_IF_ERROR(DiskFault(layer.tensor.ReadRows(places, block.data())));
    for (size_t i = 0; i < places.size(); ++i)
      std::memcpy(out + positions[i] * row_bytes, &block[i * row_bytes], row_bytes);
  }
  return absl::OkStatus();
}

absl::Status TableReader::Read(const std::string& state, std::span<const int64_t> ids,
                               const MutableTensorView& out) {
  struct Share {
    std::vector<int64_t> rows;
    std::vector<size_t> positions;
  };
  if (std::exchange(state_, state) != state) layers_.clear();
  std::map<int, Share> shares;
  for (size_t i = 0; i < ids.size(); ++i) {
    const Policy::Place place = policy_.Locate(ids[i]);
    Share& share = shares[place.partition];
    share.rows.push_back(place.local_row);
    share.positions.push_back(i);
  }
  std::vector<std::byte> block;
  for (const auto& [partition, share] : shares) {
    if (shares.size() == 1) return ReadShare(partition, share.rows, out, out.data());
    const size_t row_bytes = out.size() / ids.size() * SizeOf(out.dtype());
    block.resize(share.rows.size() * row_bytes);
    RF_RETURN_IF_ERROR(ReadShare(partition, share.rows, out, block.data()));
    for (size_t i = 0; i < share.rows.size(); ++i) {
      std::memcpy(out.data() + share.positions[i] * row_bytes, &block[i * row_bytes], row_bytes);
    }
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
