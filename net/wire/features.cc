#include "net/wire/features.h"

#include "base/mutex.h"

namespace rowfleet {
namespace {

struct FeaturesOverride {
  Mutex mutex;
  std::optional<Features> features ABSL_GUARDED_BY(mutex);
};

// It is never destroyed, as a client's threads may still run while the process exits.
FeaturesOverride& TestFeatures() {
  static auto* const instance = new FeaturesOverride;
  return *instance;
}

}  // namespace

Features OwnFeatures() {
  FeaturesOverride& test = TestFeatures();
  MutexLock lock(test.mutex);
  return test.features.value_or(Features{kFeatureGates, kSpreadCopies, kKeyedTables,
                                         kPartialRestore, kGraphFeature, kOutgoingEdges,
                                         kNarrowPushes, kReadOnlyTables});
}

void SetOwnFeaturesForTest(std::optional<Features> features) {
  FeaturesOverride& test = TestFeatures();
  MutexLock lock(test.mutex);
  test.features = std::move(features);
}

}  // namespace rowfleet
