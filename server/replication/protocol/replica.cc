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
  if (now - context_.now > context_.options.stall()) context_.awake_since = now;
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

Duration Replica::Tick(Time now) {
  SetTime(now);
  if (context_.proposed && context_.StoreCallIsDue())
    context_.actions.emplace_back(SwapView{*context_.proposed});
  const Duration period = context_.options.heartbeat / 2;
  if (primary_) {
    primary_->Advance();
    primary_->Tick();
    return period;
  }
  follower_->Tick();
  const Time takeover = follower_->TakeoverTime();
  return takeover > now ? std::min(period, std::chrono::ceil<Duration>(takeover - now)) : period;
}

void Replica::AskForAcks(Time now) {
  SetTime(now);
  if (primary_) primary_->AskForAcks();
}

void Replica::Receive(const Message& message, Time now) {
  SetTime(now);
  if (!message.to.IsSameProcess(context_.self)) return;
  if (const auto* append = std::get_if<AppendEntries>(&message.body)) {
    Adopt(append->view);
    if (follower_ && append->view.term == context_.view.term &&
        message.from == context_.view.primary) {
      const bool invites = append->start && message.to.attempt > context_.self.attempt;
      if (invites && role() == Role::kJoiner) StartOver(message.to.attempt);
      if (message.to == context_.self) follower_->OnAppendEntries(*append);
    }
  } else if (primary_ && message.to == context_.self) {
    if (const auto* ack = std::get_if<Ack>(&message.body)) {
      primary_->OnAck(message.from, *ack);
    } else {
      primary_->OnJoin(message.from, std::get<Join>(message.body));
    }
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
  const bool had_proposed = std::exchange(context_.proposed, std::nullopt).has_value();
  context_.view = view;
  context_.next_store_call = context_.now;
  const bool is_member = view.Has(context_.self);
  if (primary_ && new_term) {
    context_.Send(view.primary, AppendEntries{view});
    if (!is_member) return StartOver(++context_.attempts);
    context_.actions.emplace_back(Demote{});
    primary_.reset();
    follower_.emplace(context_);
  } else if (!is_member) {
    const bool is_useless =
        new_term ? was_member || follower_->IsHalfCopied() : was_member && !follower_->OnRemoved();
    if (is_useless) return StartOver(++context_.attempts);
    if (new_term) follower_->OnNewPrimary();
  } else if (primary_) {
    primary_->OnViewChanged();
  } else if (view.primary == context_.self) {
    was_handed_over_ = !had_proposed;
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

void Replica::Leave(Time now) {
  SetTime(now);
  context_.leaving = true;
  if (!context_.proposed) context_.next_store_call = now;
  primary_ ? primary_->Advance() : follower_->OnLeaving();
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
