#include "net/host/dns_cache.h"

#include <thread>

#include "base/status.h"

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
    // getaddrinfo() cannot be cancelled, so nobody joins the thread.
    std::thread([name, host, resolver = resolver_] {
      Ips ips = resolver(host);
      MutexLock answering(name->mutex);
      name->last.is_stand_in = absl::IsUnavailable(ips.status()) && name->last.ips.ok();
      if (!name->last.is_stand_in) name->last.ips = std::move(ips);
      name->is_known = true;
      ++name->lookups;
      name->answered.NotifyAll();
    }).detach();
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
