#include "server/replication/view_store/coordinator.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstring>

#include "base/checksum.h"
#include "base/text_file.h"
#include "base/unique_fd.h"
#include "net/rpc/typed_call.h"
#include "net/services/health.h"
#include "net/services/reflection.h"
#include "rowfleet/policy.h"
#include "server/replication/view_store/view_codec.h"

namespace rowfleet {
namespace {

constexpr std::string_view kMagic = "rowfleet coordinator state ";
constexpr std::string_view kFormat = "1\n";

// Nothing says when a generation has ended, so those that have been quiet longest are dropped.
constexpr int kGenerationsKept = 4096;

std::string EncodeState(const v1::CoordinatorState& state) {
  const std::string body = state.SerializeAsString();
  const uint64_t sum = Checksum(std::as_bytes(std::span(body)));
  return Cat(kMagic, kFormat, body, std::string(reinterpret_cast<const char*>(&sum), sizeof sum));
}

absl::StatusOr<v1::CoordinatorState> DecodeState(std::string_view bytes) {
  v1::CoordinatorState state;
  if (bytes.empty()) return state;
  if (!bytes.starts_with(kMagic)) return InvalidArgument("it is no coordinator's; name another");
  bytes.remove_prefix(kMagic.size());
  if (!bytes.starts_with(kFormat)) {
    return FailedPrecondition("it has format ", Quote(bytes.substr(0, bytes.find('\n'))),
                              ", which this release does not know");
  }
  bytes.remove_prefix(kFormat.size());
  uint64_t sum = 0;
  const std::string body(bytes.substr(0, bytes.size() - std::min(bytes.size(), sizeof sum)));
  std::memcpy(&sum, bytes.data() + body.size(), bytes.size() - body.size());
  if (sum != Checksum(std::as_bytes(std::span(body))) || !state.ParseFromString(body)) {
    return DataLoss("it is damaged; stop the fleet's servers, and remove it");
  }
  return state;
}

class ViewFile {
 public:
  explicit ViewFile(std::string path) : path_(std::move(path)) {}

  absl::Status Load() {
    // The file itself is replaced at each change, so the lock is on one beside it.
    lock_ = UniqueFd(open(Cat(path_, ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (!lock_.valid()) return ErrnoError("cannot lock it");
    if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
      return AlreadyExists("another coordinator is using it");
    }
    const absl::StatusOr<std::string> bytes = ReadFile(path_);
    if (!bytes.ok() && !absl::IsNotFound(bytes.status())) return bytes.status();
    MutexLock lock(mutex_);
    RF_ASSIGN_OR_RETURN(state_, DecodeState(bytes.value_or("")));
    return absl::OkStatus();
  }

  absl::StatusOr<v1::View> Access(const v1::ViewRequest& request) {
    if (request.partition() < 0 || request.partition() >= kMaxPartitions ||
        request.swap_for().members_size() > kMaxCopies) {
      return InvalidArgument("no fleet has such a view");
    }
    MutexLock lock(mutex_);
    v1::View stored;
    const auto known = std::ranges::find(state_.generations(), request.generation(),
                                         &v1::CoordinatorState::Generation::id);
    const bool is_known = known != state_.generations().end();
    if (is_known && known->views().contains(request.partition())) {
      stored = known->views().at(request.partition());
    }
    if (request.swap_for().epoch() != stored.epoch() + 1) return stored;

    v1::CoordinatorState next;
    const int dropped = !is_known && state_.generations_size() >= kGenerationsKept ? 1 : 0;
    for (auto other = state_.generations().begin() + dropped; other != state_.generations().end();
         ++other) {
      if (other->id() != request.generation()) *next.add_generations() = *other;
    }
    v1::CoordinatorState::Generation& changed = *next.add_generations();
    if (is_known) changed = *known;
    changed.set_id(request.generation());
    (*changed.mutable_views())[request.partition()] = request.swap_for();
    RF_RETURN_IF_ERROR(WriteFile(path_, EncodeState(next)));
    state_ = std::move(next);
    return request.swap_for();
  }

 private:
  const std::string path_;
  UniqueFd lock_;
  Mutex mutex_;
  v1::CoordinatorState state_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> StartCoordinator(const RpcServer::Options& options,
                                                            const std::string& state_path) {
  // Check the ports first: when a coordinator is started twice, that is a clearer error than the
  // state file's lock.
  for (const Address& address : options.listen) RF_RETURN_IF_ERROR(BindTcp(address).status());
  const auto file = std::make_shared<ViewFile>(state_path);
  RF_RETURN_IF_ERROR(Annotate(file->Load(), "the state file ", Quote(state_path)));
  Routes routes;
  AddRoute(routes, methods::kAccessView,
           [file](const v1::ViewRequest& request) { return file->Access(request); });
  AddHealthRoutes(routes, [] { return true; });
  AddReflectionRoutes(routes);
  return RpcServer::Start(options, std::move(routes));
}

void RemoveCoordinatorState(const std::string& state_path) {
  unlink(state_path.c_str());
  unlink(Cat(state_path, ".lock").c_str());
}

}  // namespace rowfleet
