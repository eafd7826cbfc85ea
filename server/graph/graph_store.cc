#include "server/graph/graph_store.h"

#include "base/log.h"
#include "base/thread.h"

namespace rowfleet {
namespace {

absl::StatusOr<GraphSchema> ServedSchema(const ServerOptions& options) {
  if (options.graph && options.book) return GraphSchema::Of(options.book->policies());
  return FailedPrecondition("the fleet has no graph; start its servers with --part-config");
}

}  // namespace

struct GraphStore::Load {
  explicit Load(IndexSpec wanted) : spec(std::move(wanted)) {}
  ~Load() {
    if (thread.joinable()) thread.join();
  }

  LoadedIndexPtr IfLoaded() const { return done.IsSet() ? result.value_or(nullptr) : nullptr; }
  bool HasFailed() const { return done.IsSet() && !result.ok(); }

  bool IsStale(Generation generation) const {
    constexpr Duration kLongestIdle = std::chrono::minutes(10);
    if (!done.IsSet()) return false;
    return spec.generation != generation ||
           (!spec.is_plain() && (!result.ok() || Clock::now() > last_used.load() + kLongestIdle));
  }

  // A load that keeps failing then takes at most a tenth of the time.
  Time next_try() const { return ended + std::chrono::seconds(5) + 10 * (ended - began); }

  const IndexSpec spec;
  const Time began = Clock::now();
  const LoadProgress progress = std::make_shared<std::atomic<uint64_t>>();
  std::atomic<Time> last_used = began;
  absl::Status last_failure;  // That of the load before this one.

  // Each is fixed once the event after it is set.
  absl::Status files_error;
  Event files_have_failed;
  absl::StatusOr<LoadedIndexPtr> result;
  Time ended;
  Event done;

  std::thread thread;
};

GraphStore::GraphStore(ServerContext& server, FleetConfig fleet)
    : server_(server), fleet_(std::move(fleet)), schema_(ServedSchema(server.options)) {}

GraphStore::~GraphStore() {
  stopping_.Set();
  Loads ending;  // Their threads may want the lock, so they are joined after it is released.
  MutexLock lock(mutex_);
  ending.swap(loads_);
}

absl::StatusOr<LoadedIndexPtr> GraphStore::Run(Load& load) {
  const IndexSpec& spec = load.spec;
  const IndexLoader loader(server_, fleet_, *schema_, spec, load.progress, stopping_);
  if (!spec.is_plain()) {
    const auto pass_on = [&](bool progressed) {
      if (progressed) ++*load.progress;
      return absl::OkStatus();
    };
    RF_ASSIGN_OR_RETURN(const LoadedIndexPtr plain,
                        Await(IndexSpec::Plain(spec.generation, spec.key.outgoing()), pass_on));
    return loader.FromTables(plain->view);
  }
  absl::StatusOr<LoadedIndexPtr> index = loader.FromFiles();
  if (index.ok()) return index;
  load.files_error = index.status();
  load.files_have_failed.Set();
  std::string others;
  for (int id = 0; id < fleet_.size(); ++id) {
    if (id == server_.options.server_id || fleet_.PartitionOf(id) != server_.partition()) continue;
    index = loader.FromServer(id);
    if (index.ok()) return index;
    others += Cat("; and from server ", id, ": ", index.status().message());
  }
  // A missing file is not a missing table, of which clients take NOT_FOUND to speak.
  const absl::StatusCode code = absl::IsNotFound(load.files_error)
                                    ? absl::StatusCode::kFailedPrecondition
                                    : load.files_error.code();
  return absl::Status(code, Cat("cannot load the edges of part ", server_.partition(), ": ",
                                load.files_error.message(), others));
}

void GraphStore::DropOrderedFor(const IndexSpec& spec) {
  constexpr size_t kMostOrderedIndexes = 8;
  std::multimap<Time, Loads::iterator, std::greater<>> others;
  for (auto next = loads_.begin(); next != loads_.end();) {
    const auto entry = next++;
    const Load& load = *entry->second;
    if (load.spec.is_plain()) continue;
    if (load.spec.id_without_version() == spec.id_without_version()) {
      loads_.erase(entry);
    } else {
      others.emplace(load.last_used.load(), entry);
    }
  }
  if (others.size() >= kMostOrderedIndexes) loads_.erase(others.rbegin()->second);
}

absl::StatusOr<std::shared_ptr<GraphStore::Load>> GraphStore::FindOrBegin(const IndexSpec& spec,
                                                                          AfterFailure after) {
  const std::pair key(spec.generation, spec.id());
  MutexLock lock(mutex_);
  if (stopping_.IsSet()) return Unavailable("the server is stopping");
  absl::Status last_failure;
  if (const auto found = loads_.find(key); found != loads_.end()) {
    const Load& last = *found->second;
    if (!last.HasFailed() || (after == AfterFailure::kPause && Clock::now() < last.next_try()))
      return found->second;
    last_failure = last.result.status();
  }
  if (!spec.is_plain()) {
    for (const auto& [other_key, other] : loads_) {
      if (!other->spec.is_plain() && !other->done.IsSet()) return other;
    }
    DropOrderedFor(spec);
  }
  const auto load = std::make_shared<Load>(spec);
  load->last_failure = last_failure;
  const auto work = [this, &own = *load] {
    const absl::Status status = CatchExceptions([&] { return (own.result = Run(own)).status(); });
    if (status.ok()) {
      const LoadedIndex& index = **own.result;
      index.segment->Renew(LeaseTime() + Segment::kLease);
      LogInfo("server ", server_.options.server_id, " has indexed ", index.view.edges(),
              own.spec.key.outgoing() ? " outgoing edges" : " edges",
              own.spec.is_plain() ? "" : " by weight or time", " in ",
              FormatBytes(index.segment->bytes()));
    } else {
      own.result = status;
      if (status != own.last_failure && !stopping_.IsSet()) LogWarning(status.message());
    }
    own.ended = Clock::now();
    own.done.Set();
  };
  RF_ASSIGN_OR_RETURN(load->thread, StartThread("the loading of the graph", work));
  return loads_[key] = load;
}

absl::StatusOr<LoadedIndexPtr> GraphStore::Await(const IndexSpec& spec, const OnWait& on_wait,
                                                 Sources sources) {
  std::shared_ptr<Load> load;
  do {
    load.reset();  // So that its memory can go, if the next load drops it.
    RF_ASSIGN_OR_RETURN(load, FindOrBegin(spec, AfterFailure::kTryAgain));
    load->last_used = Clock::now();
    for (uint64_t seen = 0; !load->done.WaitUntil(After(kLimitCheckPeriod));) {
      if (sources == Sources::kOwnFiles && load->files_have_failed.IsSet())
        return load->files_error;
      const uint64_t now = *load->progress;
      RF_RETURN_IF_ERROR(on_wait(std::exchange(seen, now) != now));
    }
  } while (load->spec.id() != spec.id());
  if (sources == Sources::kOwnFiles && load->HasFailed() && load->files_have_failed.IsSet())
    return load->files_error;
  return load->result;
}

void GraphStore::Preload(const IndexSpec& spec) {
  FindOrBegin(spec, AfterFailure::kPause).IgnoreError();
}

IndexSpec GraphStore::AsItIsHeld(IndexSpec spec) const {
  if (spec.is_plain()) return spec;
  const TableId id = spec.id_without_version();
  MutexLock lock(mutex_);
  for (const auto& [key, load] : loads_) {
    if (load->spec.id_without_version() == id && load->spec.own_version == spec.own_version)
      spec.key.set_version(load->spec.key.version());
  }
  return spec;
}

void GraphStore::NoteUse(const IndexSpec& spec) {
  const TableId id = spec.id_without_version();
  MutexLock lock(mutex_);
  for (const auto& [key, load] : loads_) {
    if (load->spec.id_without_version() == id) load->last_used = Clock::now();
  }
}

void GraphStore::Maintain(Generation generation) {
  Loads stale;  // Unmapping is slow, so it waits until the lock is released.
  MutexLock lock(mutex_);
  for (auto next = loads_.begin(); next != loads_.end();) {
    const auto entry = next++;
    if (entry->second->IsStale(generation)) {
      stale.insert(loads_.extract(entry));
    } else if (const LoadedIndexPtr index = entry->second->IfLoaded()) {
      index->segment->Renew(LeaseTime() + Segment::kLease);
    }
  }
}

std::shared_ptr<Segment> GraphStore::FindSegment(const SegmentId& id) const {
  MutexLock lock(mutex_);
  const auto found = loads_.find({id.generation, id.table});
  const LoadedIndexPtr index = found == loads_.end() ? nullptr : found->second->IfLoaded();
  return index == nullptr ? nullptr : index->segment;
}

v1::ServerInfo::Graph GraphStore::Describe() const {
  v1::ServerInfo::Graph graph;
  graph.set_name(server_.options.graph->name);
  graph.set_state("unopened");
  MutexLock lock(mutex_);
  for (const auto& [key, load] : loads_) {
    const LoadedIndexPtr index = load->IfLoaded();
    if (index != nullptr) graph.set_bytes(graph.bytes() + index->segment->bytes());
    if (!load->spec.is_plain() || load->spec.key.outgoing()) continue;
    const bool has_failed = load->HasFailed();
    graph.set_state(index != nullptr ? "loaded" : (has_failed ? "failed" : "loading"));
    if (index != nullptr) graph.set_edges(index->view.edges());
    if (has_failed) graph.set_error(MessageOf(load->result.status()));
  }
  return graph;
}

}  // namespace rowfleet
