#include "server/replication/protocol/replica.h"

#include "base/status.h"

namespace rowfleet::replication {

Replica::Replica(const ReplicaId& self, const View& view, const Options& options, Time now)
    : context_{options, self, view, now} {
  if (view.primary == self) {
    primary_.emplace(context_);
  } else {
    follower_.emplace(context_);
  }
}

Replica::Role Replica::role() const {
  if (primary_) return Role::kPrimary;
  return context_.view.Has(context_.self) ? Role::kBackup : Role::kJoiner;
}

void Replica::SetTime(Time now) {
  // If this process itself stood still, the silence was not the others' fault.
  if (now - context_.now > context_.options.silence / 3) context_.awake_since = now;
  context_.now = now;
}

absl::StatusOr<Index> Replica::Propose(PayloadPtr payload, Time now, Limits limits) {
  SetTime(now);
  if (!primary_) return Unavailable("server ", context_.self.server, " is not the primary");
  absl::StatusOr<Index> index = primary_->Propose(std::move(payload), limits);
  primary_->Advance();
  return index;
}

Time Replica::ReadLease(Time now) {
  SetTime(now);
  return primary_ ? primary_->ReadLease() : Time();
}

void Replica::Tick(Time now) {
  SetTime(now);
  if (context_.proposed && context_.StoreCallIsDue())
    context_.actions.emplace_back(SwapView{*context_.proposed});
  if (follower_) return follower_->Tick();
  primary_->Advance();
  primary_->Tick();
}

void Replica::Receive(const Message& message, Time now) {
  SetTime(now);
  if (!message.to.IsSameProcess(context_.self)) return;
  if (const auto* append = std::get_if<AppendEntries>(&message.body)) {
    Adopt(append->view);
    if (follower_ && append->view.term == context_.view.term) {
      const bool invites = append->start && message.to.attempt > context_.self.attempt;
      if (invites && role() == Role::kJoiner) StartOver(message.to.attempt);
      if (message.to == context_.self) follower_->OnAppendEntries(*append);
    }
  } else if (primary_ && message.to == context_.self) {
    const auto* ack = std::get_if<Ack>(&message.body);
    ack != nullptr ? primary_->OnAck(message.from, *ack) : primary_->OnJoin(message.from);
  }
  if (primary_) primary_->Advance();
}

void Replica::OnView(const View& view, Time now) {
  SetTime(now);
  Adopt(view);
  if (role() == Role::kBackup) follower_->OnStoreAnswer();
  if (!primary_) return;
  primary_->OnStoreAnswer();
  primary_->Advance();
}

void Replica::Adopt(const View& view) {
  if (view.epoch <= context_.view.epoch) return;
  const bool was_member = context_.view.Has(context_.self);
  const bool new_term = view.term != context_.view.term;
  context_.view = view;
  context_.proposed.reset();
  context_.next_store_call = context_.now;
  if (!view.Has(context_.self) && (was_member || (new_term && follower_->IsHalfCopied()))) {
    StartOver(++context_.attempts);
  } else if (primary_) {
    primary_->OnViewChanged();
  } else if (view.primary == context_.self) {
    follower_.reset();
    primary_.emplace(context_);
  } else if (new_term) {
    follower_->OnNewPrimary();
  }
}

void Replica::StartOver(uint32_t attempt) {
  context_.self.attempt = attempt;
  context_.faulty = false;
  context_.log = Log();
  context_.actions.emplace_back(Wipe{});
  primary_.reset();
  follower_.emplace(context_);
}

void Replica::OnDisconnected(const ReplicaId& member, Time now) {
  SetTime(now);
  if (primary_) {
    primary_->OnDisconnected(member);
    primary_->Advance();
  } else if (member == context_.view.primary) {
    follower_->OnPrimaryDisconnected();
  }
}

void Replica::OnFault(Time now) {
  SetTime(now);
  context_.faulty = !primary_;
  if (!primary_) return;
  primary_->OnFault();
  primary_->Advance();
}

std::map<int, uint64_t> Replica::Lags() const {
  return primary_ ? primary_->Lags() : std::map<int, uint64_t>();
}

void Replica::OnCaptured(Index index, PayloadPtr piece, bool last, Time now) {
  SetTime(now);
  if (primary_) primary_->OnCaptured(index, std::move(piece), last);
}

void Replica::OnApplied(Index index, Time now) {
  SetTime(now);
  context_.log.applied = index;
  context_.log[index].applied = now;
  primary_ ? primary_->Advance() : follower_->OnApplied();
}

}  // namespace rowfleet::replication
