#include "server/replication/view_store/async_view_client.h"

#include "base/log.h"
#include "base/status.h"

namespace rowfleet {

AsyncViewClient::AsyncViewClient(const ViewStoreAddress& address, const Credentials& credentials,
                                 ViewKey key, OnView on_view)
    : key_(key),
      on_view_(std::move(on_view)),
      store_(ViewStore::Open(address, credentials, stopping_)),
      thread_([this] { Run(); }) {}

AsyncViewClient::~AsyncViewClient() {
  {
    MutexLock lock(mutex_);
    stopping_.Set();
    asked_.NotifyOne();
  }
  thread_.join();
}

void AsyncViewClient::Ask(std::optional<replication::View> swap_for) {
  MutexLock lock(mutex_);
  pending_ = true;
  if (swap_for) swap_for_ = std::move(swap_for);
  asked_.NotifyOne();
}

void AsyncViewClient::Run() {
  Time next_warning;
  while (true) {
    std::optional<replication::View> swap_for;
    {
      MutexLock lock(mutex_);
      while (!pending_ && !stopping_.IsSet()) asked_.Wait(mutex_);
      if (stopping_.IsSet()) return;
      pending_ = false;
      swap_for = std::exchange(swap_for_, std::nullopt);
    }
    absl::StatusOr<replication::View> view = store_->Access(key_, swap_for);
    if (view.ok() && view->epoch == 0) {
      view = DataLoss("it has lost this generation's views; give it back its state");
    }
    if (view.ok()) {
      on_view_(*view);
    } else if (Clock::now() >= next_warning && !stopping_.IsSet()) {
      LogWarning("partition ", key_.partition,
                 " is waiting for the view store: ", view.status().message());
      next_warning = After(std::chrono::seconds(10));
    }
  }
}

}  // namespace rowfleet
