#include "net/wire/table_codec.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "rowfleet/partition_book.h"

namespace rowfleet {
namespace {

v1::Initializer ToProto(const Initializer& initializer) {
  v1::Initializer proto;
  if (const auto* uniform = std::get_if<Uniform>(&initializer)) {
    proto.mutable_uniform()->set_low(uniform->low);
    proto.mutable_uniform()->set_high(uniform->high);
    proto.mutable_uniform()->set_seed(uniform->seed);
  } else if (const auto* normal = std::get_if<Normal>(&initializer)) {
    proto.mutable_normal()->set_mean(normal->mean);
    proto.mutable_normal()->set_stddev(normal->stddev);
    proto.mutable_normal()->set_seed(normal->seed);
  } else {
    proto.set_constant(std::get<Constant>(initializer).value);
  }
  return proto;
}

Initializer FromProto(const v1::Initializer& proto) {
  if (proto.has_uniform()) {
    return Uniform{proto.uniform().low(), proto.uniform().high(), proto.uniform().seed()};
  }
  if (proto.has_normal()) {
    return Normal{proto.normal().mean(), proto.normal().stddev(), proto.normal().seed()};
  }
  return Constant{proto.constant()};
}

absl::StatusOr<Policy> MapFromProto(const v1::Policy& proto) {
  size_t bytes = 0;
  for (const std::string& piece : proto.map().owners()) bytes += piece.size();
  if (bytes % sizeof(uint16_t) != 0 ||
      std::cmp_not_equal(bytes / sizeof(uint16_t), proto.map().rows())) {
    return InvalidArgument("a map has 2 bytes for each id, and this has ", bytes, " for ",
                           proto.map().rows());
  }
  std::vector<uint16_t> owners(bytes / sizeof(uint16_t));
  auto* out = reinterpret_cast<char*>(owners.data());
  for (const std::string& piece : proto.map().owners()) out = std::ranges::copy(piece, out).out;
  return Policy::FromMap(proto.name(), std::move(owners), proto.partitions());
}

v1::TableSpec::Keyed ToProto(const KeyedOptions& keyed) {
  v1::TableSpec::Keyed proto;
  if (keyed.capacity) proto.set_capacity(*keyed.capacity);
  proto.set_admit_after(keyed.admit_after);
  proto.set_evict(static_cast<v1::TableSpec::Keyed::Eviction>(keyed.evict));
  if (keyed.ttl) proto.set_ttl_seconds(*keyed.ttl);
  return proto;
}

KeyedOptions FromProto(const v1::TableSpec::Keyed& proto) {
  KeyedOptions keyed{.evict = static_cast<Eviction>(proto.evict())};
  if (proto.has_capacity()) keyed.capacity = proto.capacity();
  if (proto.admit_after() != 0) keyed.admit_after = proto.admit_after();
  if (proto.has_ttl_seconds()) keyed.ttl = proto.ttl_seconds();
  return keyed;
}

}  // namespace

v1::Handler ToProto(const Handler& handler) {
  v1::Handler proto;
  proto.set_name(handler.name);
  proto.mutable_parameters()->insert(handler.parameters.begin(), handler.parameters.end());
  proto.set_repeats(static_cast<v1::Handler::Repeats>(handler.repeats));
  return proto;
}

absl::StatusOr<Handler> FromProto(const v1::Handler& proto, const Handler& if_unnamed) {
  if (!v1::Handler::Repeats_IsValid(proto.repeats())) {
    return InvalidArgument("there is no way number ", proto.repeats(), " to combine repeats");
  }
  return Handler{proto.name().empty() ? if_unnamed.name : proto.name(),
                 {proto.parameters().begin(), proto.parameters().end()},
                 static_cast<Repeats>(proto.repeats())};
}

v1::TableSpec ToProto(const TableSpec& spec) {
  v1::TableSpec proto;
  proto.set_name(spec.name);
  proto.set_dtype(static_cast<v1::DType>(spec.dtype));
  proto.mutable_row_shape()->Add(spec.shape.begin() + 1, spec.shape.end());
  *proto.mutable_initializer() = ToProto(spec.initializer);
  *proto.mutable_push_handler() = ToProto(spec.push_handler);
  *proto.mutable_pull_handler() = ToProto(spec.pull_handler);
  proto.set_device(spec.device);
  if (spec.keyed) {
    *proto.mutable_keyed() = ToProto(*spec.keyed);
    return proto;
  }
  v1::TableSpec::Dense& dense = *proto.mutable_dense();
  dense.set_rows(spec.shape[0]);
  dense.set_policy(spec.policy);
  dense.mutable_weights()->Add(spec.weights.begin(), spec.weights.end());
  return proto;
}

absl::StatusOr<TableSpec> FromProto(const v1::TableSpec& proto) {
  if (!proto.has_dense() && !proto.has_keyed())
    return InvalidArgument("the table's keys are of no kind known here");
  TableSpec spec{.name = proto.name(),
                 .dtype = static_cast<DType>(proto.dtype()),
                 .shape = {proto.dense().rows()},
                 .weights = {proto.dense().weights().begin(), proto.dense().weights().end()},
                 .initializer = FromProto(proto.initializer()),
                 .device = proto.device()};
  spec.shape.insert(spec.shape.end(), proto.row_shape().begin(), proto.row_shape().end());
  if (!proto.dense().policy().empty()) spec.policy = CanonicalPolicyName(proto.dense().policy());
  if (proto.has_keyed()) {
    spec.keyed = FromProto(proto.keyed());
    spec.policy = "hashed";
  }
  RF_ASSIGN_OR_RETURN(spec.push_handler, FromProto(proto.push_handler(), spec.push_handler));
  RF_ASSIGN_OR_RETURN(spec.pull_handler, FromProto(proto.pull_handler(), spec.pull_handler));
  RF_RETURN_IF_ERROR(CheckTableSpec(spec));
  return spec;
}

v1::Policy ToOutline(const Policy& policy) {
  v1::Policy proto;
  proto.set_name(policy.name());
  proto.set_partitions(policy.partitions());
  switch (policy.kind()) {
    case Policy::Kind::kRanges:
      for (int p = 0; p < policy.partitions(); ++p) {
        proto.mutable_ranges()->add_counts(policy.RowsIn(p));
      }
      break;
    case Policy::Kind::kInterleaved:
      proto.mutable_interleaved()->set_rows(policy.rows());
      break;
    case Policy::Kind::kMap:
      proto.mutable_map()->set_rows(policy.rows());
      proto.mutable_map()->set_fingerprint(policy.fingerprint());
      break;
    case Policy::Kind::kHashed:
      proto.mutable_hashed();
      break;
  }
  return proto;
}

std::vector<v1::Policy> ToParts(const Policy& policy) {
  constexpr size_t kPieceIds = 1 << 20;
  std::vector<v1::Policy> parts = {ToOutline(policy)};
  for (std::span<const uint16_t> rest = policy.owners(); !rest.empty();) {
    const std::span<const uint16_t> piece = rest.first(std::min(kPieceIds, rest.size()));
    parts.emplace_back().mutable_map()->add_owners(piece.data(), piece.size_bytes());
    rest = rest.subspan(piece.size());
  }
  return parts;
}

absl::StatusOr<Policy> FromProto(const v1::Policy& proto) {
  if (proto.has_map()) return MapFromProto(proto);
  if (proto.has_hashed()) return Policy::Hashed(proto.partitions());
  if (proto.has_interleaved()) {
    return Policy::Interleaved(proto.interleaved().rows(), proto.partitions());
  }
  if (!proto.has_ranges()) return InvalidArgument("the policy is of no kind known here");
  const auto& counts = proto.ranges().counts();
  return Policy::FromCounts(proto.name(), std::span(counts.data(), counts.size()));
}

}  // namespace rowfleet
