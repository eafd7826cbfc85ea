#include "server/checkpoint/table_reader.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>

#include "base/status.h"
#include "net/wire/table_codec.h"
#include "tensor/files/safetensors.h"

namespace rowfleet {

absl::StatusOr<TableReader> TableReader::Open(const SavedCheckpoint& checkpoint, int index,
                                              const std::vector<Policy>& policies, Watch watch) {
  const v1::Manifest::SavedTable& saved = checkpoint.manifest.tables(index);
  RF_ASSIGN_OR_RETURN(TableSpec spec, FromProto(saved.spec()));
  const auto book = std::ranges::find(policies, spec.policy, &Policy::name);
  const absl::StatusOr<Policy> policy = book != policies.end() ? *book : FromProto(saved.outline());
  if (!policy.ok() || policy->rows() != spec.shape[0] ||
      policy->partitions() != saved.parts_size() ||
      (policy->kind() == Policy::Kind::kHashed) != spec.keyed.has_value()) {
    return FailedPrecondition("the manifest's policy for ", Quote(spec.name),
                              " does not fit its shape and its parts");
  }
  return TableReader(checkpoint, std::move(spec), *policy, std::move(watch));
}

absl::StatusOr<std::span<const StoredTensor>> TableReader::OpenPart(const SavedCheckpoint& link,
                                                                    int partition) {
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
  return std::span<const StoredTensor>(files_[path]);
}

absl::StatusOr<LayeredTensor> TableReader::OpenTensor(int partition, const std::string& name,
                                                      DType dtype, const Shape& row_shape,
                                                      std::optional<int64_t> rows) {
  const auto fits = [&](const StoredTensor& tensor) {
    return tensor.name == name && tensor.dtype == dtype && !tensor.shape.empty() &&
           std::ranges::equal(std::span(tensor.shape).subspan(1), row_shape);
  };
  std::vector<std::pair<StoredTensor, StoredTensor>>
      increments;  // With their indexes, newest first.
  for (const SavedCheckpoint* link = checkpoint_; link != nullptr; link = link->parent.get()) {
    RF_ASSIGN_OR_RETURN(const std::span<const StoredTensor> tensors, OpenPart(*link, partition));
    const auto values = std::ranges::find_if(tensors, fits);
    if (values == tensors.end()) {
      return FailedPrecondition(Quote(tensors.front().path), " has no ", Quote(name), " of ",
                                NameOf(dtype), " rows of shape ", FormatShape(row_shape));
    }
    const auto index = std::ranges::find(tensors, SavedIndexName(name), &StoredTensor::name);
    if (index != tensors.end()) {
      increments.emplace_back(*values, *index);
      continue;
    }
    LayeredTensor layered(*values);
    for (; !increments.empty(); increments.pop_back()) {
      RF_RETURN_IF_ERROR(layered.AddIncrement(increments.back().first, increments.back().second,
                                              rows.value_or(std::numeric_limits<int64_t>::max()),
                                              watch_));
    }
    if (!rows || layered.rows() == *rows) return layered;
    return FailedPrecondition(Quote(checkpoint_->folder), " has ", layered.rows(), " rows of ",
                              Quote(name), " in partition ", partition, ", and must have ", *rows);
  }
  return FailedPrecondition("no checkpoint in the chain of ", Quote(checkpoint_->folder),
                            " has all the rows of ", Quote(spec_.name));
}

absl::Status TableReader::ReadShare(int partition, std::span<const int64_t> rows,
                                    const MutableTensorView& like, std::byte* out) {
  if (!tensors_.contains(partition)) {
    const Shape row_shape(like.shape().begin() + 1, like.shape().end());
    RF_ASSIGN_OR_RETURN(LayeredTensor tensor,
                        OpenTensor(partition, SavedTensorName(state_), like.dtype(), row_shape,
                                   policy_.RowsIn(partition)));
    tensors_.emplace(partition, std::move(tensor));
  }
  return tensors_.at(partition).Read(rows, out, watch_);
}

absl::Status TableReader::Read(const std::string& state, std::span<const int64_t> ids,
                               const MutableTensorView& out) {
  struct Share {
    std::vector<int64_t> rows;
    std::vector<size_t> positions;
  };
  if (std::exchange(state_, state) != state) tensors_.clear();
  std::map<int, Share> shares;
  std::vector<size_t> order(ids.size());
  std::iota(order.begin(), order.end(), 0);
  const bool is_sorted = std::ranges::is_sorted(ids);
  if (!is_sorted) std::ranges::sort(order, {}, [&](size_t i) { return ids[i]; });
  for (const size_t i : order) {
    const Policy::Place place = policy_.Locate(ids[i]);
    Share& share = shares[place.partition];
    share.rows.push_back(place.local_row);
    share.positions.push_back(i);
  }
  std::vector<std::byte> block;
  for (const auto& [partition, share] : shares) {
    if (shares.size() == 1 && is_sorted) return ReadShare(partition, share.rows, out, out.data());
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
