#include "server/replication/view_store/async_view_client.h"

#include "base/log.h"
#include "base/status.h"

namespace rowfleet {

AsyncViewClient::AsyncViewClient(const ViewStoreAddress& address, const Credentials& credentials,
                                 ViewKey key, OnView on_view)
    : key_(key),
      on_view_(std::move(on_view)),
      store_(ViewStore::Open(address, credentials, stopping_)),
      worker_([this](const Request& request) { Access(request); }) {}

void AsyncViewClient::Ask(std::optional<replication::View> swap_for) {
  worker_.Edit([&](std::deque<Request>& waiting) {
    if (waiting.empty()) waiting.emplace_back();
    if (swap_for) waiting.front() = std::move(swap_for);
  });
}

void AsyncViewClient::Access(const Request& swap_for) {
  absl::StatusOr<replication::View> view = store_->Access(key_, swap_for);
  if (view.ok() && view->epoch == 0) {
    view = DataLoss("it has lost this generation's views; give it back its state");
  }
  if (view.ok()) {
    on_view_(*view);
  } else if (Clock::now() >= next_warning_ && !stopping_.IsSet()) {
    LogWarning("partition ", key_.partition,
               " is waiting for the view store: ", view.status().message());
    next_warning_ = After(std::chrono::seconds(10));
  }
}

}  // namespace rowfleet
