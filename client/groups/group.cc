#include "rowfleet/group.h"

#include <algorithm>

#include "base/interrupt.h"
#include "base/log.h"
#include "base/status.h"
#include "client/groups/rendezvous.h"
#include "rowfleet/client.h"

namespace rowfleet {

using v1::Terms;

// One node's membership of a fixed group, shared by all its Group handles. Thread-safe.
class GroupCore final : public Dependent {
 public:
  GroupCore(std::shared_ptr<ClientCore> client, std::string name, bool all_or_nothing,
            std::unique_ptr<collective::Communicator> communicator)
      : client_(std::move(client)),
        name_(std::move(name)),
        all_or_nothing_(all_or_nothing),
        communicator_(std::move(communicator)) {}

  ~GroupCore() override {
    if (const absl::Status status = Close(); !status.ok()) {
      LogWarning("an asynchronous call failed, and nobody waited for it: ", status.message());
    }
  }

  const std::string& name() const { return name_; }
  const collective::GroupInfo& group() const { return communicator_->group(); }

  Future Post(const char* call_name, collective::CallArgs args, std::span<const PeerId> peers,
              std::vector<TensorView> inputs, std::vector<MutableTensorView> outputs) {
    args.all_or_nothing = all_or_nothing_;
    return Post(call_name, MakeCall(args, peers, std::ssize(group().peers()), std::move(inputs),
                                    std::move(outputs)));
  }

  Future Post(const char* call_name, collective::CollectiveCall call) {
    const auto task = std::make_shared<AsyncTask>();
    communicator_->Post(std::move(call), [this, call_name, task](const absl::Status& status) {
      if (!status.ok()) {
        task->status = Annotate(status, call_name, " in ", Quote(name_));
        RecordFailure(task);
      }
      task->done.Set();
    });
    return Future(task);
  }

  void Abandon() { communicator_->Abandon("was interrupted"); }

  // A blocking call must not return while its tensors are in use, so after an interruption this
  // abandons the group and waits again.
  absl::Status Await(const Future& future) {
    absl::Status status = future.Wait();
    if (!absl::IsCancelled(status)) return status;
    Abandon();
    const Interruptible never([] { return false; });
    return future.Wait().ok() ? absl::OkStatus() : status;  // The round may have finished first.
  }

  absl::Status Close() override {
    communicator_->Finish();
    absl::Status first = AwaitCommunicator(*communicator_, communicator_->left());
    MutexLock lock(mutex_);
    for (const auto& task : std::exchange(failed_, {})) {
      if (!task->reported) first.Update(task->status);
    }
    return first;
  }

 private:
  // Keeps a failed call, so that Close() can report it if nobody waits for its future.
  void RecordFailure(const std::shared_ptr<AsyncTask>& task) {
    constexpr size_t kMaxRecordedFailures = 1024;
    MutexLock lock(mutex_);
    std::erase_if(failed_, [](const auto& failure) { return failure->reported.load(); });
    if (failed_.size() < kMaxRecordedFailures) failed_.push_back(task);
  }

  const std::shared_ptr<ClientCore> client_;
  const std::string name_;
  const bool all_or_nothing_;
  Mutex mutex_;
  std::vector<std::shared_ptr<AsyncTask>> failed_ ABSL_GUARDED_BY(mutex_);
  const std::unique_ptr<collective::Communicator> communicator_;
};

namespace {

collective::CallArgs ArgsFor(Terms::Kind kind, const ReduceOptions& options,
                             std::optional<PeerId> root = {}) {
  return {kind, options.op, options.strategy, options.compression, root};
}

absl::StatusOr<Rendezvous> PlanFixedGroup(ClientCore& client, const std::string& name,
                                          const GroupOptions& options) {
  RF_RETURN_IF_ERROR(CheckNodeOptions(options.node));
  const v1::SessionReply& session_info = client.session().welcome();
  const bool is_role = options.nodes == 0;
  if (session_info.world_size() == 0 && (is_role || options.peers.empty())) {
    return FailedPrecondition("an observer has no rank, so it must give the nodes and its peers");
  }
  const Duration timeout = options.timeout.value_or(client.options().barrier_timeout);
  Rendezvous rendezvous{{}, options.node, timeout, timeout};
  v1::MeetRequest& request = rendezvous.request;
  request.set_name(name);
  request.mutable_fixed()->set_nodes(is_role ? session_info.world_size() : options.nodes);
  if (is_role) {
    request.set_scope(Cat("role ", session_info.job_id(), " ", session_info.role()));
  } else if (session_info.job() != Cat("client-", session_info.client_id()) &&
             !session_info.job().empty()) {
    request.set_scope(Cat("job ", session_info.job()));
  }
  std::vector<PeerId> peers = options.peers;
  if (peers.empty()) peers.push_back(session_info.rank());
  std::ranges::sort(peers);
  request.mutable_node()->mutable_peers()->Assign(peers.begin(), peers.end());
  rendezvous.between_polls = [&client, is_role, polls = 0](v1::MeetRequest& asked,
                                                           const std::string& waiting) mutable {
    if (++polls % 30 == 5) LogInfo("the group ", Quote(asked.name()), " is forming: ", waiting);
    return is_role ? client.control().CheckRole() : absl::OkStatus();
  };
  return rendezvous;
}

absl::StatusOr<std::unique_ptr<collective::Communicator>> JoinFixedGroup(
    ClientCore& client, const std::string& name, const GroupOptions& options) {
  RF_ASSIGN_OR_RETURN(const Rendezvous rendezvous, PlanFixedGroup(client, name, options));
  const PrimaryResolver& resolver = client.session().resolver();
  while (true) {
    const uint64_t term = resolver.Find(0).term;
    RF_ASSIGN_OR_RETURN(std::unique_ptr<collective::Communicator> communicator,
                        Meet(client, rendezvous));
    // An empty round confirms that every node has learned of the group. A controller that dies may
    // have told only some, and then the nodes join again.
    const absl::Status status = RunRound(*communicator, {Terms::KIND_ALL_REDUCE}, {}, {});
    if (status.ok()) return communicator;
    if (absl::IsCancelled(status) || resolver.Find(0).term == term) return status;
  }
}

}  // namespace

absl::StatusOr<Group> Client::JoinGroup(const std::string& name,
                                        const GroupOptions& options) const {
  RF_ASSIGN_OR_RETURN(std::unique_ptr<collective::Communicator> communicator,
                      Annotate(JoinFixedGroup(*core_, name, options), "join ", Quote(name)));
  const std::span<const PeerId> peers = communicator->group().PeersOf(communicator->self());
  const auto group =
      std::make_shared<GroupCore>(core_, name, options.all_or_nothing, std::move(communicator));
  core_->AddDependent(group);
  return Group(group, {peers.begin(), peers.end()});
}

const std::string& Group::name() const { return core_->name(); }
uint64_t Group::id() const { return core_->group().proto().id(); }
int Group::nodes() const { return core_->group().size(); }
const std::vector<PeerId>& Group::peers() const { return core_->group().peers(); }

absl::StatusOr<Group> Group::ForPeer(PeerId peer) const {
  if (std::ranges::binary_search(own_peers_, peer)) return Group(core_, {peer});
  return InvalidArgument("peer ", peer, " is not among this handle's ",
                         collective::NamePeers(own_peers_));
}

Future Group::AllReduceAsync(const MutableTensorList& tensors, const ReduceOptions& options) const {
  return core_->Post("all_reduce", ArgsFor(Terms::KIND_ALL_REDUCE, options), own_peers_,
                     ReadOnly(tensors.views), tensors.views);
}

Future Group::ReduceAsync(const MutableTensorList& tensors, PeerId root,
                          const ReduceOptions& options) const {
  return core_->Post("reduce", ArgsFor(Terms::KIND_REDUCE, options, root), own_peers_,
                     ReadOnly(tensors.views), tensors.views);
}

Future Group::BroadcastAsync(const MutableTensorList& tensors, PeerId root,
                             Strategy strategy) const {
  return core_->Post("broadcast", ArgsFor(Terms::KIND_BROADCAST, {.strategy = strategy}, root),
                     own_peers_, ReadOnly(tensors.views), tensors.views);
}

Future Group::ReceiveAsync(std::vector<ReceivedTensor>& received, Strategy strategy) const {
  return core_->Post("broadcast",
                     {.kind = Terms::KIND_BROADCAST, .strategy = strategy, .received = &received},
                     own_peers_, {}, {});
}

Future Group::AllGatherAsync(const TensorList& own, const MutableTensorList& all,
                             Strategy strategy) const {
  return core_->Post("all_gather", ArgsFor(Terms::KIND_ALL_GATHER, {.strategy = strategy}),
                     own_peers_, own.views, all.views);
}

Future Group::ReduceScatterAsync(const TensorList& all, const MutableTensorList& own,
                                 const ReduceOptions& options) const {
  return core_->Post("reduce_scatter", ArgsFor(Terms::KIND_REDUCE_SCATTER, options), own_peers_,
                     all.views, own.views);
}

Future Group::Decline(std::string_view reason) const {
  return core_->Post("a round", collective::MakeInvalidCall(own_peers_, reason));
}

absl::Status Group::AllReduce(const MutableTensorList& tensors,
                              const ReduceOptions& options) const {
  return core_->Await(AllReduceAsync(tensors, options));
}

absl::Status Group::Reduce(const MutableTensorList& tensors, PeerId root,
                           const ReduceOptions& options) const {
  return core_->Await(ReduceAsync(tensors, root, options));
}

absl::Status Group::Broadcast(const MutableTensorList& tensors, PeerId root,
                              Strategy strategy) const {
  return core_->Await(BroadcastAsync(tensors, root, strategy));
}

absl::StatusOr<std::vector<ReceivedTensor>> Group::Receive(Strategy strategy) const {
  std::vector<ReceivedTensor> received;
  RF_RETURN_IF_ERROR(core_->Await(ReceiveAsync(received, strategy)));
  return received;
}

absl::Status Group::AllGather(const TensorList& own, const MutableTensorList& all,
                              Strategy strategy) const {
  return core_->Await(AllGatherAsync(own, all, strategy));
}

absl::Status Group::ReduceScatter(const TensorList& all, const MutableTensorList& own,
                                  const ReduceOptions& options) const {
  return core_->Await(ReduceScatterAsync(all, own, options));
}

absl::Status Group::Await(const Future& future) const { return core_->Await(future); }

void Group::Abandon() const { core_->Abandon(); }

absl::Status Group::Finish() const { return core_->Close(); }

}  // namespace rowfleet
