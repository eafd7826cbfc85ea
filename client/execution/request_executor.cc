#include "client/execution/request_executor.h"

#include <list>
#include <map>
#include <set>

#include "base/interrupt.h"
#include "client/operation/partial_sums.h"
#include "partition/router.h"

namespace rowfleet {
namespace {

// By partition, and only for those that have work. One has several if a table held the others up.
using PartitionStreams = std::multimap<int, PartitionStream>;

PartitionStreams::iterator AddStream(const ExecutionContext& context, int partition,
                                     ConnectionSet::Stream& stream, PartitionStreams& streams) {
  return streams.emplace(std::piecewise_construct, std::tuple(partition),
                         std::forward_as_tuple(context, partition, stream));
}

// Whether `operation` must be sent to `partition` even if none of its ids are there.
bool MustSendWithoutIds(const Operation& operation, int partition) {
  if (operation.step != nullptr) return !operation.step->HasEndedAt(partition);
  if (operation.inquiry != nullptr)
    return operation.inquiry->only_partition.value_or(partition) == partition;
  return operation.kind == Operation::Kind::kCountNonzero ||
         operation.kind == Operation::Kind::kCountKeys;
}

void SplitByPartition(Operation& operation, const ExecutionContext& context,
                      PartitionStreams& streams) {
  std::vector<std::vector<Position>> split = Router(operation.table->policy).Split(operation.ids);
  for (int partition = 0; partition < std::ssize(split); ++partition) {
    if (split[partition].empty() && !MustSendWithoutIds(operation, partition)) continue;
    auto stream = streams.find(partition);
    if (stream == streams.end()) {
      stream = AddStream(context, partition, context.connections.streams[partition], streams);
    }
    stream->second.Add(operation, std::move(split[partition]));
    ++operation.unfinished_partitions;
  }
}

// Calls `on_slow`, if given, every 20 ms.
void RunStreams(PartitionStreams& streams, Poller& poller, const RequestExecutor::OnSlow& on_slow) {
  constexpr Duration kSlow(20);
  Time next_slow = on_slow ? After(kSlow) : Time::max();
  Time next_check = Interruptible::NextCheck();
  while (true) {
    // Send first, so that remote servers work while this thread reads from memory.
    for (auto& [partition, stream] : streams) stream.Advance();
    bool gathered = false;
    for (auto& [partition, stream] : streams) gathered |= stream.ServeLocally();
    std::erase_if(streams, [](const auto& entry) { return entry.second.done(); });
    if (streams.empty()) return;
    if (gathered) continue;

    if (Clock::now() >= next_check) {
      next_check = Interruptible::NextCheck();
      if (const absl::Status status = Interruptible::Check(); !status.ok()) {
        for (auto& [partition, stream] : streams) stream.FailAll(status);
        return;
      }
    }
    if (Clock::now() >= next_slow) {
      on_slow();
      next_slow = After(kSlow);
      continue;
    }
    Time wake = std::min(next_check, next_slow);
    for (const auto& [partition, stream] : streams) wake = std::min(wake, stream.wake_time());
    if (poller.PollEagerly(wake)) continue;
    for (auto& [partition, stream] : streams) stream.CheckProgress();
  }
}

// Removes and returns the operations of `waiting` that are not behind a step on their table. A step
// takes effect only after its rows have been acknowledged, so later operations on that table must
// not be pipelined behind it.
std::vector<Operation*> TakeReady(std::vector<Operation*>& waiting,
                                  std::span<const SyncStepWaiter> waiters) {
  std::set<TableId> stepping;
  for (const SyncStepWaiter& waiter : waiters) stepping.insert(waiter.push().table->id);
  std::vector<Operation*> ready;
  for (Operation* operation : std::exchange(waiting, {})) {
    (stepping.contains(operation->table->id) ? waiting : ready).push_back(operation);
    if (operation->step != nullptr) stepping.insert(operation->table->id);
  }
  return ready;
}

}  // namespace

void RequestExecutor::Run(std::span<Operation* const> operations, const OnDone& on_done,
                          const OnSlow& on_slow) {
  const auto finish = [&](Operation& operation) {
    if (operation.sequence != 0) sequencer_.End(operation.table->id, operation.sequence);
    if (operation.sums != nullptr && operation.status.ok()) operation.sums->Finish();
    operation.sums.reset();
    ReleaseCache(operation);
    if (on_done) on_done(operation);
  };
  if (std::ranges::none_of(operations, [](const Operation* one) { return one->step != nullptr; })) {
    return SendAndReceive(operations, finish, on_slow);
  }
  std::vector<Operation*> waiting(operations.begin(), operations.end());
  std::vector<SyncStepWaiter> waiters;
  while (!waiting.empty() || !waiters.empty()) {
    if (const std::vector<Operation*> ready = TakeReady(waiting, waiters); !ready.empty()) {
      SendAndReceive(ready, [&](Operation& operation) {
        if (operation.step == nullptr) return finish(operation);
        waiters.emplace_back(operation, options_, session_.welcome().role(), control_);
      });
    } else {
      AwaitSteps(waiters);
    }
    std::erase_if(waiters, [&](SyncStepWaiter& waiter) {
      if (!waiter.TryFinish()) return false;
      finish(waiter.push());
      return true;
    });
  }
}

void RequestExecutor::UseCache(Operation& operation) {
  using Kind = Operation::Kind;
  std::shared_ptr<RowCache> cache = caches_.Find(*operation.table);
  if (cache == nullptr) return;
  const bool fetches =
      operation.kind == Kind::kPull || (operation.kind == Kind::kRead && cache->serves_reads());
  const bool wants_zeros = operation.table->keyed() && operation.table->missing == Missing::kZeros;
  if (operation.writes()) cache->BeginWrite(operation.ids);
  if (operation.writes() || (fetches && !wants_zeros)) operation.cache = std::move(cache);
}

void RequestExecutor::ReleaseCache(Operation& operation) {
  const std::shared_ptr<RowCache> known = std::move(operation.cache);
  if (!operation.writes()) return;
  if (known != nullptr) known->EndWrite();
  // Another thread may have made a cache during the write.
  const std::shared_ptr<RowCache> present = caches_.Find(*operation.table);
  if (present != nullptr && present != known) present->Expire();
}

void RequestExecutor::AwaitSteps(std::span<SyncStepWaiter> waiters) {
  std::vector<Operation> awaits;
  std::vector<Operation*> pointers;
  awaits.reserve(waiters.size());
  for (SyncStepWaiter& waiter : waiters) {
    pointers.push_back(&awaits.emplace_back(waiter.NextAwait()));
    // A server answers these requests one at a time. So only the first may wait, and only briefly,
    // as another step may end meanwhile.
    Duration& wait = awaits.back().step->wait;
    if (waiters.size() > 1) wait = std::min(wait, Duration(awaits.size() == 1 ? 100 : 0));
  }
  SendAndReceive(pointers, [&](Operation& await) {
    waiters[&await - awaits.data()].push().status.Update(await.status);
  });
}

void RequestExecutor::SendAndReceive(std::span<Operation* const> operations,
                                     const OnDone& on_answered, const OnSlow& on_slow) {
  const auto release = [&](Operation& operation) {
    if (--operation.unfinished_partitions == 0) on_answered(operation);
  };
  const ConnectionPool::Borrowed connections = connection_pool_.Borrow();
  const ExecutionContext context{.options = options_,
                                 .session_info = session_.welcome(),
                                 .resolver = session_.resolver(),
                                 .connections = *connections,
                                 .shm_cache = shm_cache_,
                                 .same_host_pulls = session_.same_host_pulls(),
                                 .sequencer = sequencer_,
                                 .outages = outages_,
                                 .on_request_finished = release};
  std::list<ConnectionSet::Stream> extra_streams;
  PartitionStreams streams;
  for (Operation* operation : operations) {
    if (operation->writes()) operation->sequence = sequencer_.Begin(operation->table->id);
    UseCache(*operation);
    // The extra count is held during the split, so that an operation with no ids ends too.
    operation->unfinished_partitions = 1;
    SplitByPartition(*operation, context, streams);
    release(*operation);
  }
  const auto separate_tables = [&] {
    on_slow();
    for (auto& [partition, stream] : streams) {
      if (!stream.IsHeldUpByOneTable()) continue;
      stream.MoveOtherTablesTo(
          AddStream(context, partition, extra_streams.emplace_back(), streams)->second);
    }
  };
  RunStreams(streams, connections->poller, on_slow ? OnSlow(std::cref(separate_tables)) : nullptr);
}

}  // namespace rowfleet
