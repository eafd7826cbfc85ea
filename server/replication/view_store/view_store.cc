#include "server/replication/view_store/view_store.h"

#include <deque>

#include "absl/strings/str_split.h"
#include "net/host/host.h"
#include "net/rpc/typed_call.h"
#include "rowfleet/etcd/kv.pb.h"
#include "server/replication/view_store/view_codec.h"

namespace rowfleet {
namespace {

using replication::View;

constexpr std::string_view kEtcdScheme = "etcd://";

class CoordinatorStore final : public ViewStore {
 public:
  CoordinatorStore(const Address& address, const Credentials& credentials, const Event& stopping)
      : stopping_(stopping), channel_(poller_, address, credentials) {}

  absl::StatusOr<View> Access(const ViewKey& key, const std::optional<View>& swap_for) override {
    v1::ViewRequest request;
    request.set_generation(Raw(key.generation));
    request.set_partition(key.partition);
    if (swap_for) *request.mutable_swap_for() = ToProto(*swap_for);
    const WaitLimit limit{After(std::chrono::seconds(2)), &stopping_};
    RF_ASSIGN_OR_RETURN(const v1::View view,
                        Annotate(Invoke(channel_, methods::kAccessView, {request}, limit),
                                 "the coordinator at ", channel_.address().ToString()));
    return FromProto(view);
  }

 private:
  const Event& stopping_;
  Poller poller_;
  Channel channel_;
};

class EtcdStore final : public ViewStore {
 public:
  EtcdStore(const std::vector<Address>& endpoints, std::string prefix,
            const Credentials& credentials, const Event& stopping)
      : prefix_(std::move(prefix)), stopping_(stopping) {
    for (const Address& endpoint : endpoints)
      channels_.emplace_back(poller_, endpoint, credentials);
  }

  // Each endpoint gets one try, from the one that last answered. A swap is safe to repeat.
  absl::StatusOr<View> Access(const ViewKey& key, const std::optional<View>& swap_for) override {
    constexpr Method<etcd::Transaction, etcd::TransactionReply> kTxn{"/etcdserverpb.KV/Txn"};
    const std::vector<etcd::Transaction> request = {TransactionFor(key, swap_for)};
    absl::Status failure;
    for (size_t tries = 0; tries < channels_.size(); ++tries) {
      Channel& channel = channels_[current_];
      const auto reply =
          Invoke(channel, kTxn, request, {After(std::chrono::seconds(1)), &stopping_});
      absl::StatusOr<View> view = reply.ok() ? ViewIn(*reply) : reply.status();
      if (view.ok()) return view;
      failure.Update(Annotate(view.status(), "etcd at ", channel.address().ToString()));
      current_ = (current_ + 1) % channels_.size();
    }
    return failure;
  }

 private:
  // Both branches end by reading the key. A read in a transaction goes through etcd's leader.
  etcd::Transaction TransactionFor(const ViewKey& key, const std::optional<View>& swap_for) const {
    const std::string name = Cat(
        prefix_, "/views/1/", absl::Hex(Raw(key.generation), absl::kZeroPad16), "/", key.partition);
    etcd::Transaction transaction;
    if (swap_for) {
      etcd::Transaction::Condition& condition = *transaction.add_conditions();
      condition.set_key(name);
      condition.set_version(static_cast<int64_t>(swap_for->epoch - 1));
      etcd::Transaction::Put& put = *transaction.add_if_true()->mutable_put();
      put.set_key(name);
      put.set_value(ToProto(*swap_for).SerializeAsString());
    }
    transaction.add_if_true()->mutable_get()->set_key(name);
    transaction.add_if_false()->mutable_get()->set_key(name);
    return transaction;
  }

  static absl::StatusOr<View> ViewIn(const etcd::TransactionReply& reply) {
    if (reply.results().empty()) return Internal("its reply is empty");
    const etcd::Got& got = reply.results(reply.results_size() - 1).got();
    v1::View view;
    if (!got.pairs().empty() && !view.ParseFromString(got.pairs(0).value())) {
      return FailedPrecondition("a key under the fleet's prefix holds something that is no view");
    }
    return FromProto(view);
  }

  const std::string prefix_;
  const Event& stopping_;
  Poller poller_;
  std::deque<Channel> channels_;
  size_t current_ = 0;
};

}  // namespace

absl::StatusOr<ViewStoreAddress> ViewStoreAddress::Parse(std::string_view text) {
  constexpr int kEtcdPort = 2379;
  ViewStoreAddress store;
  if (!text.starts_with(kEtcdScheme)) {
    const absl::StatusOr<Address> address = Address::Parse(text, 0);
    if (!address.ok() || address->port == 0) {
      return InvalidArgument(Quote(text), " is neither HOST:PORT nor etcd://HOST[:PORT],...");
    }
    store.endpoints = {*address};
    return store;
  }
  text.remove_prefix(kEtcdScheme.size());
  const std::string list(text.substr(0, text.find('/')));
  std::string_view prefix = text.substr(list.size());
  while (prefix.ends_with('/')) prefix.remove_suffix(1);
  store.etcd_prefix = prefix.empty() ? "/rowfleet" : prefix;
  if (prefix.find(',') != std::string_view::npos || prefix.starts_with("//")) {
    return InvalidArgument("write etcd:// once, then the endpoints with commas, then any /PREFIX");
  }
  for (const absl::string_view endpoint : absl::StrSplit(list, ',')) {
    RF_ASSIGN_OR_RETURN(store.endpoints.emplace_back(),
                        Address::Parse(std::string(endpoint), kEtcdPort));
  }
  return store;
}

std::string ViewStoreAddress::ToString() const {
  std::vector<std::string> names(endpoints.size());
  std::ranges::transform(endpoints, names.begin(), &Address::ToString);
  std::ranges::sort(names);
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ",") + name;
  return etcd_prefix ? Cat(kEtcdScheme, list, *etcd_prefix) : list;
}

absl::StatusOr<ViewStoreAddress> ViewStoreOf(const ServerOptions& options) {
  if (options.coordinator.empty()) return ViewStoreAddress{{DefaultCoordinator(options.fleet)}};
  return Annotate(ViewStoreAddress::Parse(options.coordinator), "--coordinator");
}

std::unique_ptr<ViewStore> ViewStore::Open(const ViewStoreAddress& address,
                                           const Credentials& credentials, const Event& stopping) {
  if (address.etcd_prefix) {
    return std::make_unique<EtcdStore>(address.endpoints, *address.etcd_prefix, credentials,
                                       stopping);
  }
  return std::make_unique<CoordinatorStore>(address.endpoints[0], credentials, stopping);
}

}  // namespace rowfleet
