#include "server/checkpoint/table_reader.h"

#include <algorithm>
#include <cstring>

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
      policy->partitions() != saved.parts_size()) {
    return FailedPrecondition("the manifest's policy for ", Quote(spec.name),
                              " does not fit its shape and its parts");
  }
  return TableReader(checkpoint, index, std::move(spec), *policy, std::move(watch));
}

absl::StatusOr<const StoredTensor*> TableReader::Find(int partition, const std::string& state,
                                                      const MutableTensorView& like) {
  const v1::Manifest::File& listed = checkpoint_->manifest.tables(index_).parts(partition);
  if (!parts_.contains(partition)) {
    RF_ASSIGN_OR_RETURN(const InputFile file, OpenVerified(checkpoint_->folder, listed, watch_));
    absl::StatusOr<std::vector<StoredTensor>> tensors = FindSafetensors(file, "");
    RF_RETURN_IF_ERROR(DiskFault(tensors.status()));
    parts_[partition] = *std::move(tensors);
  }
  const std::string name = SavedTensorName(state);
  Shape shape(like.shape().begin(), like.shape().end());
  shape[0] = policy_.RowsIn(partition);
  for (const StoredTensor& tensor : parts_[partition]) {
    if (tensor.name == name && tensor.dtype == like.dtype() && tensor.shape == shape)
      return &tensor;
  }
  return FailedPrecondition(Quote(listed.name()), " has no ", Quote(name), " of ",
                            NameOf(like.dtype()), " ", FormatShape(shape));
}

absl::Status TableReader::Read(const std::string& state, std::span<const int64_t> ids,
                               const MutableTensorView& out) {
  struct Share {
    std::vector<int64_t> rows;
    std::vector<size_t> positions;
  };
  std::map<int, Share> shares;
  for (size_t i = 0; i < ids.size(); ++i) {
    const Policy::Place place = policy_.Locate(ids[i]);
    Share& share = shares[place.partition];
    share.rows.push_back(place.local_row);
    share.positions.push_back(i);
  }
  std::vector<std::byte> block;
  for (const auto& [partition, share] : shares) {
    RF_ASSIGN_OR_RETURN(const StoredTensor* const tensor, Find(partition, state, out));
    if (shares.size() == 1) return DiskFault(tensor->ReadRows(share.rows, out.data()));
    const size_t row_bytes = tensor->row_bytes();
    block.resize(share.rows.size() * row_bytes);
    RF_RETURN_IF_ERROR(DiskFault(tensor->ReadRows(share.rows, block.data())));
    for (size_t i = 0; i < share.rows.size(); ++i) {
      std::memcpy(out.data() + share.positions[i] * row_bytes, &block[i * row_bytes], row_bytes);
    }
  }
  return absl::OkStatus();
}

}  // namespace rowfleet
