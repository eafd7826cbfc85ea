// The part of a ReplicatedLog that performs all work on the StateMachine.
#include "base/log.h"
#include "base/thread.h"
#include "kernels/device.h"
#include "server/replication/replicated_log.h"

namespace rowfleet {
namespace {

template <typename Result, typename Function>
Result OrFailure(Function function, Result (*fail)(absl::Status)) {
  Result result;
  const absl::Status thrown = CatchExceptions([&] {
    result = function();
    return absl::OkStatus();
  });
  return thrown.ok() ? result : fail(thrown);
}

template <typename T>
absl::StatusOr<T> AsError(absl::Status status) {
  return status;
}

StateMachine::Result AsFault(absl::Status status) {
  return {std::move(status), StateMachine::Fault::kLacksWrite};
}

const LogPayload& AsLogPayload(const replication::PayloadPtr& payload) {
  return static_cast<const LogPayload&>(*payload);
}

}  // namespace

void ReplicatedLog::Perform(Work work) {
  if (std::holds_alternative<replication::Apply>(work.action)) {
    ApplyWithThoseAfterIt(std::move(work));
  } else if (const auto* capture = std::get_if<replication::Capture>(&work.action)) {
    Perform(*capture, work.lease_id);
  } else if (const auto* install = std::get_if<replication::Install>(&work.action)) {
    Perform(*install, work.lease_id);
  } else {
    state_.Wipe();
  }
}

void ReplicatedLog::ApplyWithThoseAfterIt(Work first) {
  std::vector<Work> batch;
  std::vector<const LogPayload*> entries;
  size_t bytes = 0;
  const auto add = [&](Work& work) {
    const replication::PayloadPtr& payload = std::get<replication::Apply>(work.action).payload;
    if (payload == nullptr) work.result.emplace();
    if (!work.result) bytes += entries.emplace_back(&AsLogPayload(payload))->bytes();
    batch.push_back(std::move(work));
  };
  std::vector<StateMachine::Result> results;
  const absl::Status thrown = CatchExceptions([&] {
    add(first);
    applier_->EditQuietly([&](std::deque<Work>& waiting) {
      for (; !waiting.empty() && bytes < StateMachine::kBatchBytes && !entries.empty();
           waiting.pop_front()) {
        Work& next = waiting.front();
        if (!std::holds_alternative<replication::Apply>(next.action)) break;
        if (next.lease_id != batch[0].lease_id) break;
        add(next);
      }
    });
    results = state_.Apply(entries);
    return absl::OkStatus();
  });
  MutexLock lock(mutex_);
  for (auto result = results.begin(); Work & work : batch.empty() ? std::span(&first, 1) : batch) {
    if (!work.result) work.result = thrown.ok() ? *result++ : AsFault(thrown);
    FinishEntry(work);
  }
  Dispatch();
}

bool ReplicatedLog::TryToApply(Work& work) {
  const auto* apply = std::get_if<replication::Apply>(&work.action);
  if (apply == nullptr || apply->payload == nullptr || work.result) return false;
  const LogPayload* const entry = &AsLogPayload(apply->payload);
  if (!state_.IsQuick(*entry)) return false;
  work.result = state_.Apply({&entry, 1})[0];
  if (work.result->fault != StateMachine::Fault::kNone) return false;  // Handling it takes long.
  MutexLock lock(mutex_);
  FinishEntry(work);
  Dispatch();
  return true;
}

void ReplicatedLog::FinishEntry(Work& work) {
  using Fault = StateMachine::Fault;
  const auto& apply = std::get<replication::Apply>(work.action);
  StateMachine::Result& result = *work.result;
  const LeaseId lease_id = work.lease_id;
  if (lease_id != lease_id_) return;
  if (result.fault != Fault::kNone) {
    // A write that this primary appended can just return an error. One that it inherited may have
    // been acknowledged, so failing to apply that loses data.
    const bool is_lost = result.fault == Fault::kLacksChange || !pending_.contains(apply.index);
    if (!HandleFault(result.status, is_lost || IsDeviceFault(result.status), lease_id)) return;
    if (is_lost) {
      loss_ = DataLoss("the last copy of partition ", partition_,
                       " could not apply an entry: ", result.status.message());
      LogWarning(loss_.message());
    }
  }
  if (const auto pending = pending_.extract(apply.index)) {
    if (pending.mapped().kind == Kind::kWrite && !apply.may_acknowledge)
      result.status = TooFewCopies();
    pending.mapped().commit->Finish(loss_.ok() ? result.status : loss_);
  }
  replica_.OnApplied(apply.index, LeaseTime());
  QueueActions();
}

void ReplicatedLog::Perform(const replication::Capture& capture, LeaseId lease_id) {
  const absl::StatusOr<StateMachine::Snapshot> snapshot =
      OrFailure([&] { return state_.Capture(capture.marker); }, AsError<StateMachine::Snapshot>);
  if (!snapshot.ok()) {
    LogWarning("cannot copy partition ", partition_, " to server ", capture.marker.joiner.server,
               ": ", snapshot.status().message());
  }
  // A piece with no parts makes the joiner resign.
  StateMachine::Snapshot sent{std::make_shared<LogPayload>(), false};
  MutexLock lock(mutex_);
  if (lease_id != lease_id_) return;
  if (snapshot.ok() && loss_.ok()) sent = *snapshot;
  replica_.OnCaptured(capture.index, sent.piece, sent.last, LeaseTime());
  replica_.OnApplied(capture.index, LeaseTime());
  Dispatch();
}

void ReplicatedLog::Perform(const replication::Install& install, LeaseId lease_id) {
  const absl::StatusOr<bool> whole =
      OrFailure([&] { return state_.Install(AsLogPayload(install.piece)); }, AsError<bool>);
  // Free the memory now, as a failed joiner waits long before it tries again.
  if (!whole.ok()) state_.Wipe();
  MutexLock lock(mutex_);
  if (lease_id != lease_id_) return;
  if (!whole.ok()) {
    HandleFault(whole.status(), /*is_damage=*/true, lease_id);
    return;
  }
  snapshot_installed_ = *whole;
  replica_.OnApplied(install.index, LeaseTime());
  Dispatch();
}

bool ReplicatedLog::HandleFault(const absl::Status& fault, bool is_damage, LeaseId lease_id) {
  LogWarning("server ", setup_.self.server, " cannot keep up its copy of partition ", partition_,
             ": ", fault.message());
  while (lease_id == lease_id_) {
    if (is_damage && StepDownLocked(fault)) break;
    replica_.OnFault(LeaseTime());
    Dispatch();
    if (replica_.IsOnlyCopy()) return true;
    lease_ended_.WaitUntil(mutex_, After(setup_.options.heartbeat));
  }
  return false;
}

}  // namespace rowfleet
