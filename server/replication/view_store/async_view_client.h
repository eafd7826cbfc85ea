#pragma once

#include <functional>
#include <optional>
#include <thread>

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
  ~AsyncViewClient();

  // It does not wait.
  void Ask(std::optional<replication::View> swap_for);

 private:
  void Run();

  const ViewKey key_;
  const OnView on_view_;
  Event stopping_;
  const std::unique_ptr<ViewStore> store_;

  Mutex mutex_;
  CondVar asked_;
  bool pending_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<replication::View> swap_for_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace rowfleet
