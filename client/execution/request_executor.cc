#include "client/execution/request_executor.h"

#include <map>
#include <set>

#include "base/interrupt.h"
#include "client/execution/partition_stream.h"
#include "client/operation/partial_sums.h"
#include "client/operation/step_progress.h"
#include "partition/router.h"

namespace rowfleet {
namespace {

using Pipelines = std::map<int, PartitionStream>;  // Of the partitions that have work.

// Whether it goes to a partition that has none of its ids.
bool GoesEmpty(const Operation& operation, int partition) {
  if (operation.step != nullptr) return !operation.step->HasEndedAt(partition);
  return operation.kind == Operation::Kind::kCountNonzero;
}

void Distribute(Operation& operation, const ExecutionContext& context, Pipelines& pipelines) {
  std::vector<std::vector<Position>> split = Router(operation.table->policy).Split(operation.ids);
  for (int partition = 0; partition < std::ssize(split); ++partition) {
    if (split[partition].empty() && !GoesEmpty(operation, partition)) continue;
    PartitionStream& pipeline = pipelines.try_emplace(partition, context, partition).first->second;
    pipeline.Add(operation, std::move(split[partition]));
    ++operation.unfinished_partitions;
  }
}

void Drive(Pipelines& pipelines, Poller& poller) {
  Time next_check = Interruptible::NextCheck();
  while (true) {
    // Requests leave first, so that the servers work while this thread gathers.
    for (auto& [partition, pipeline] : pipelines) pipeline.Advance();
    bool gathered = false;
    for (auto& [partition, pipeline] : pipelines) gathered |= pipeline.ServeMapped();
    std::erase_if(pipelines, [](const auto& entry) { return entry.second.done(); });
    if (pipelines.empty()) return;
    if (gathered) continue;

    if (Clock::now() >= next_check) {
      next_check = Interruptible::NextCheck();
      if (const absl::Status status = Interruptible::Check(); !status.ok()) {
        for (auto& [partition, pipeline] : pipelines) pipeline.FailAll(status);
        return;
      }
    }
    Time wake = next_check;
    for (const auto& [partition, pipeline] : pipelines) wake = std::min(wake, pipeline.wake_time());
    if (poller.PollEagerly(wake)) continue;
    for (auto& [partition, pipeline] : pipelines) pipeline.CheckProgress();
  }
}

// Takes from `waiting` all that need not wait for a step of its table. A step takes effect only
// after its rows have been answered, so nothing of that table may travel behind it.
std::vector<Operation*> TakeReady(std::vector<Operation*>& waiting,
                                  std::span<const SyncStepWaiter> watches) {
  std::set<TableId> stepping;
  for (const SyncStepWaiter& watch : watches) stepping.insert(watch.push().table->id);
  std::vector<Operation*> ready;
  for (Operation* operation : std::exchange(waiting, {})) {
    (stepping.contains(operation->table->id) ? waiting : ready).push_back(operation);
    if (operation->step != nullptr) stepping.insert(operation->table->id);
  }
  return ready;
}

}  // namespace

void RequestExecutor::Run(std::span<Operation* const> operations, const OnDone& on_done) {
  const auto finish = [&](Operation& operation) {
    if (operation.sequence != 0) sequencer_.End(operation.table->id, operation.sequence);
    if (operation.sums != nullptr && operation.status.ok()) operation.sums->Finish();
    operation.sums.reset();
    if (on_done) on_done(operation);
  };
  if (std::ranges::none_of(operations, [](const Operation* one) { return one->step != nullptr; })) {
    return Carry(operations, finish);
  }
  std::vector<Operation*> waiting(operations.begin(), operations.end());
  std::vector<SyncStepWaiter> watches;
  while (!waiting.empty() || !watches.empty()) {
    if (const std::vector<Operation*> ready = TakeReady(waiting, watches); !ready.empty()) {
      Carry(ready, [&](Operation& operation) {
        if (operation.step == nullptr) return finish(operation);
        watches.emplace_back(operation, options_, session_.welcome().role(), control_);
      });
    } else {
      AwaitSteps(watches);
    }
    std::erase_if(watches, [&](SyncStepWaiter& watch) {
      if (!watch.Settle()) return false;
      finish(watch.push());
      return true;
    });
  }
}

void RequestExecutor::AwaitSteps(std::span<SyncStepWaiter> watches) {
  std::vector<Operation> awaits;
  std::vector<Operation*> pointers;
  awaits.reserve(watches.size());
  for (SyncStepWaiter& watch : watches) {
    pointers.push_back(&awaits.emplace_back(watch.NextAwait()));
    // A server answers them in turn, so only the first waits, and not for long if others may end.
    Duration& wait = awaits.back().step->wait;
    if (watches.size() > 1) wait = std::min(wait, Duration(awaits.size() == 1 ? 100 : 0));
  }
  Carry(pointers, [&](Operation& await) {
    watches[&await - awaits.data()].push().status.Update(await.status);
  });
}

void RequestExecutor::Carry(std::span<Operation* const> operations, const OnDone& on_carried) {
  const auto release = [&](Operation& operation) {
    if (--operation.unfinished_partitions == 0) on_carried(operation);
  };
  const ConnectionPool::Borrowed connections = connection_pool_.Borrow();
  const ExecutionContext context{.options = options_,
                                 .welcome = session_.welcome(),
                                 .resolver = session_.resolver(),
                                 .connections = *connections,
                                 .mappings = mappings_,
                                 .same_host_pulls = session_.same_host_pulls(),
                                 .sequencer = sequencer_,
                                 .outages = outages_,
                                 .on_share_finished = release};
  Pipelines pipelines;
  for (Operation* operation : operations) {
    if (operation->writes()) operation->sequence = sequencer_.Begin(operation->table->id);
    operation->unfinished_partitions = 1;  // Held while it is split, so one with no ids ends too.
    Distribute(*operation, context, pipelines);
    release(*operation);
  }
  Drive(pipelines, connections->poller);
}

}  // namespace rowfleet
