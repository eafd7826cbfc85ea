#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"

namespace rowfleet {

// Looks a name up afresh each time, as a restarted container has a new address, but does not let a
// slow answer hold up the caller's other servers: a name server may take seconds to say that a
// dead container's name is gone. Thread-safe.
class DnsCache {
 public:
  using Ips = absl::StatusOr<std::vector<std::string>>;
  using Resolver = std::function<Ips(const std::string& host)>;

  struct Answer {
    Ips ips;
    bool is_stand_in = false;  // An earlier one, as the name server is slow or out of reach.
  };

  // After `patience`, a lookup goes on alone, and the one before it stands in. The first lookup of
  // a name has nothing before it, and gets `first_patience`.
  DnsCache(Resolver resolver, Duration first_patience, Duration patience)
      : resolver_(std::move(resolver)), first_patience_(first_patience), patience_(patience) {}

  Answer Find(const std::string& host);

 private:
  struct Name {
    Mutex mutex;
    CondVar answered;
    bool is_known ABSL_GUARDED_BY(mutex) = false;
    Answer last ABSL_GUARDED_BY(mutex);
    uint64_t lookups ABSL_GUARDED_BY(mutex) = 0;  // Odd while one runs.
    Time patient_until ABSL_GUARDED_BY(mutex);
  };

  const Resolver resolver_;
  const Duration first_patience_;
  const Duration patience_;
  Mutex mutex_;
  std::map<std::string, std::shared_ptr<Name>> names_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
