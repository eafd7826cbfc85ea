#pragma once

#include <functional>
#include <optional>

#include "base/worker.h"
#include "net/security/credentials.h"
#include "server/replication/view_store/view_store.h"

namespace rowfleet {

// Calls the view store for one partition, on a thread of its own. Requests that pile up while the
// store is slow become one, and one that fails is dropped. Thread-safe.
class AsyncViewClient {
 public:
  using OnView = std::function<void(const replication::View&)>;

  AsyncViewClient(const ViewStoreAddress& address, const Credentials& credentials, ViewKey key,
                  OnView on_view);
  ~AsyncViewClient() { stopping_.Set(); }

  // Queues a swap, or a read if `swap_for` is empty, and never blocks. The worker thread passes the
  // store's answer to `on_view`.
  void Ask(std::optional<replication::View> swap_for);

 private:
  // The view to swap in, or nullopt for a read.
  using Request = std::optional<replication::View>;

  void Access(const Request& swap_for);

  const ViewKey key_;
  const OnView on_view_;
  Event stopping_;
  const std::unique_ptr<ViewStore> store_;

  Time next_warning_;  // Only the worker uses it.
  Worker<Request> worker_;
};

}  // namespace rowfleet
