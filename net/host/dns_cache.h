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
    bool is_stand_in = false;  // `ips` is an earlier answer, as the name server is slow or down.
  };

  // A lookup that outlasts `patience` goes on in the background, and the previous answer is used.
  // The first lookup of a name has no previous answer, and gets `first_patience`.
  DnsCache(Resolver resolver, Duration first_patience, Duration patience)
      : resolver_(std::move(resolver)), first_patience_(first_patience), patience_(patience) {}

  Answer Find(const std::string& host);

 private:
  struct Name {
    Mutex mutex;
    CondVar answered;
    bool is_known ABSL_GUARDED_BY(mutex) = false;
    Answer last ABSL_GUARDED_BY(mutex);
    uint64_t lookups ABSL_GUARDED_BY(mutex) = 0;  // Odd while a lookup runs.
    Time patient_until ABSL_GUARDED_BY(mutex);
  };

  const Resolver resolver_;
  const Duration first_patience_;
  const Duration patience_;
  Mutex mutex_;
  std::map<std::string, std::shared_ptr<Name>> names_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace rowfleet
