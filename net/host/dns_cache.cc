#include "net/host/dns_cache.h"

#include "base/status.h"
#include "base/thread.h"

namespace rowfleet {

DnsCache::Answer DnsCache::Find(const std::string& host) {
  std::shared_ptr<Name> name;
  {
    MutexLock lock(mutex_);
    std::shared_ptr<Name>& slot = names_[host];
    if (slot == nullptr) slot = std::make_shared<Name>();
    name = slot;
  }
  MutexLock lock(name->mutex);
  if (name->lookups % 2 == 0) {
    absl::StatusOr<std::thread> lookup =
        StartThread("a lookup", [name, host, resolver = resolver_] {
          Ips ips;
          const absl::Status thrown = CatchExceptions([&] {
            ips = resolver(host);
            return absl::OkStatus();
          });
          MutexLock answering(name->mutex);
          ++name->lookups;
          name->answered.NotifyAll();
          if (!thrown.ok()) ips = Unavailable(thrown.message());
          name->last.is_stand_in = absl::IsUnavailable(ips.status()) && name->last.ips.ok();
          if (!name->last.is_stand_in) name->last.ips = std::move(ips);
          name->is_known = true;
        });
    if (!lookup.ok()) {
      if (name->is_known) return {name->last.ips, /*is_stand_in=*/true};
      return {Unavailable("cannot resolve ", Quote(host), ": ", lookup.status().message())};
    }
    lookup->detach();  // getaddrinfo() cannot be cancelled, so nobody joins the thread.
    ++name->lookups;
    name->patient_until = After(name->is_known ? patience_ : first_patience_);
  }
  const uint64_t awaited = name->lookups;
  const Time deadline = name->patient_until;
  while (name->lookups == awaited && name->answered.WaitUntil(name->mutex, deadline)) {
  }
  if (name->lookups != awaited) return name->last;
  if (name->is_known) return {name->last.ips, /*is_stand_in=*/true};
  return {Unavailable("cannot resolve ", Quote(host), ": the name server has yet to answer")};
}

}  // namespace rowfleet
