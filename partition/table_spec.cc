#include "rowfleet/table_spec.h"

#include "base/status.h"
#include "kernels/device.h"
#include "kernels/initialize.h"
#include "kernels/pull_rule.h"
#include "kernels/update_rule.h"
#include "rowfleet/partition_book.h"

namespace rowfleet {
namespace {

absl::Status CheckKeyed(const TableSpec& spec, const KeyedOptions& keyed) {
  constexpr double kLeastTtl = 0.001;
  constexpr double kMostTtl = 1e10;
  if (spec.shape[0] != 0) {
    return InvalidArgument("a keyed table starts empty, so its shape must begin with 0, and is ",
                           FormatShape(spec.shape), "; to bound it, give it a capacity");
  }
  Shape few_rows = spec.shape;
  few_rows[0] = 8;
  if (!ByteSize(spec.dtype, few_rows).ok())
    return InvalidArgument("the rows of shape ", FormatShape(spec.shape), " are too large");
  if ((spec.policy != "hashed" && spec.policy != TableSpec().policy) || !spec.weights.empty()) {
    return InvalidArgument("a keyed table places its keys by their hash, and takes no policy");
  }
  if (keyed.capacity.value_or(1) < 1) {
    return InvalidArgument("the capacity is ", *keyed.capacity,
                           ", and must be 1 or more; leave it out for no limit");
  }
  if (keyed.admit_after < 1 || keyed.admit_after > KeyedOptions::kMaxAdmitAfter) {
    return InvalidArgument("admit_after is ", keyed.admit_after, ", and must be 1 to ",
                           KeyedOptions::kMaxAdmitAfter);
  }
  if (keyed.evict != Eviction::kLru && keyed.evict != Eviction::kLfu) {
    return InvalidArgument("there is no way number ", static_cast<int>(keyed.evict), " to evict");
  }
  if (const double ttl = keyed.ttl.value_or(1); !(ttl >= kLeastTtl && ttl <= kMostTtl)) {
    return InvalidArgument("the ttl is ", ttl, ", and must be ", kLeastTtl, " to ", kMostTtl,
                           " seconds; leave it out for no limit");
  }
  return absl::OkStatus();
}

absl::Status CheckPolicy(const TableSpec& spec) {
  if (spec.policy != "range" && spec.policy != "interleaved" &&
      !CheckBookPolicyName(CanonicalPolicyName(spec.policy)).ok()) {
    return InvalidArgument("the policy ", Quote(spec.policy),
                           " is not range, interleaved, node~TYPE or edge~SRC:REL:DST");
  }
  if (spec.policy != "range" && !spec.weights.empty()) {
    return InvalidArgument("weights go with the policy \"range\", not ", Quote(spec.policy));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckTableSpec(const TableSpec& spec) {
  constexpr size_t kMaxRank = 32;
  RF_RETURN_IF_ERROR(CheckName("table name", spec.name));
  if (spec.shape.empty() || spec.shape.size() > kMaxRank) {
    return InvalidArgument("the shape has ", spec.shape.size(), " axes, and must have 1 to ",
                           kMaxRank);
  }
  RF_RETURN_IF_ERROR(ByteSize(spec.dtype, spec.shape).status());
  if (RowElements(spec.shape) == 0) {
    return InvalidArgument("shape ", FormatShape(spec.shape), " has rows with no elements");
  }
  RF_RETURN_IF_ERROR(spec.keyed ? CheckKeyed(spec, *spec.keyed) : CheckPolicy(spec));
  RF_RETURN_IF_ERROR(CheckInitializer(spec.initializer, spec.dtype));
  if (!spec.device.empty()) RF_RETURN_IF_ERROR(DeviceName::Parse(spec.device).status());
  RF_RETURN_IF_ERROR(PullRule::From(spec.pull_handler, spec.dtype).status());
  return UpdateRule::From(spec.push_handler, spec.dtype).status();
}

}  // namespace rowfleet
