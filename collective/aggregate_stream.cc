#include "collective/aggregate_stream.h"

#include "base/status.h"
#include "net/rpc/typed_call.h"
#include "net/wire/rows_codec.h"

namespace rowfleet::collective {

AggregateStream::AggregateStream(ServerChannels& servers, int partition, v1::Work work, int self)
    : servers_(servers),
      partition_(partition),
      work_(std::move(work)),
      self_(self),
      retry_(servers.access().outage_timeout) {
  for (int chunk = 0; chunk < work_.chunks_size(); ++chunk) {
    if (Sends(work_, chunk, self)) to_send_.push_back(chunk);
    if (Gets(work_, chunk, self)) to_get_.push_back(chunk);
  }
}

absl::Status AggregateStream::Advance(Time now) {
  if (settled_ || now < next_try_) return absl::OkStatus();
  if (!attempt_) {
    const int server = servers_.access().resolver.Find(partition_).server;
    attempt_.emplace(servers_.To(server), server, now);
  }
  RF_RETURN_IF_ERROR(Read(now));
  if (const std::optional<absl::Status> outcome = attempt_->call.outcome()) {
    settled_ = outcome->ok() && HasAll();
    if (!settled_)
      return ScheduleRetry(outcome->ok() ? Unavailable("the call ended early") : *outcome);
    waiting_for_.clear();
    return absl::OkStatus();
  }
  Write();
  return CheckSilence(now);
}

absl::Status AggregateStream::Read(Time now) {
  while (!next_result_) {
    const std::optional<InFrame> frame = attempt_->call.TakeReply();
    if (!frame) return absl::OkStatus();
    v1::AggregateReply::Header header;
    RF_ASSIGN_OR_RETURN(Pieces data, ParseHeaderAndRows(*frame, header));
    attempt_->last_progress = now;
    retry_.Reset();
    waiting_for_.assign(header.waiting_for().begin(), header.waiting_for().end());
    std::erase_if(waiting_for_, [&](int node) { return node < 0 || node >= work_.nodes(); });
    if (!header.has_encoding() || attempt_->read++ < taken_) continue;
    if (taken_ == to_get_.size()) return Internal("a server has sent too many results");
    next_result_ = Payload::Of(header.encoding(), std::move(data), frame->owner);
  }
  attempt_->last_progress = now;  // A result waits to be taken, so the server is not at fault.
  return absl::OkStatus();
}

void AggregateStream::Write() {
  if (!attempt_ || !attempt_->call.writable()) return;
  Attempt& attempt = *attempt_;
  v1::AggregateRequest::Header header;
  Payload data{};
  if (attempt.written < sent_.size()) {
    data = sent_[attempt.written++];
    *header.mutable_encoding() = data.encoding();
  } else if (attempt.has_sent_work) {
    if (!HasAll() || std::exchange(attempt.has_sent_has_all, true)) return;
    header.set_has_all(true);
  }
  if (!std::exchange(attempt.has_sent_work, true)) {
    header.set_generation(Raw(servers_.access().generation));
    *header.mutable_work() = work_;
    header.set_node(self_);
  }
  attempt.last_progress = Clock::now();
  attempt.call.Write(FrameHeaderAndRows(header, std::move(data.bytes), std::move(data.owner)));
}

absl::Status AggregateStream::CheckSilence(Time now) {
  const FleetAccess& access = servers_.access();
  if (now - attempt_->last_progress < kLimitCheckPeriod) return absl::OkStatus();
  Channel& channel = servers_.To(attempt_->server);
  if (now - attempt_->last_progress > std::min(access.timeout, kLongestWait)) {
    return DeadlineExceeded("the server at ", channel.address().ToString(),
                            " made no progress for ", FormatDuration(access.timeout));
  }
  const absl::Status replaced =
      access.resolver.NoteSilence(attempt_->server, attempt_->last_progress);
  if (replaced.ok()) return replaced;
  channel.DialAfresh();
  retry_.Reset();
  return ScheduleRetry(replaced);
}

absl::Status AggregateStream::ScheduleRetry(const absl::Status& failure) {
  const FleetAccess& access = servers_.access();
  const absl::Status status =
      Annotate(failure, "the server at ", servers_.To(attempt_->server).address().ToString());
  attempt_.reset();
  if (!IsOutage(status)) return status;
  RF_RETURN_IF_ERROR(access.resolver.NoteFailure(partition_));
  const std::optional<Time> next_try = retry_.NextTry();
  if (!next_try) return access.resolver.Explain(partition_, Unavailable(status.message()));
  next_try_ = *next_try;
  return absl::OkStatus();
}

bool AggregateStream::IsDone() const {
  if (settled_ || !HasAll() || !attempt_) return settled_;
  return attempt_->has_sent_has_all ||
         (attempt_->written == sent_.size() && attempt_->call.writable());
}

std::optional<int> AggregateStream::NextChunkToSend() const {
  if (!attempt_ || attempt_->written < sent_.size() || sent_.size() == to_send_.size()) return {};
  return to_send_[sent_.size()];
}

void AggregateStream::Send(Payload payload) {
  sent_.push_back(std::move(payload));
  Write();
}

std::optional<AggregateStream::Result> AggregateStream::Take() {
  if (!next_result_) return std::nullopt;
  return Result{to_get_[taken_++], *std::exchange(next_result_, std::nullopt)};
}

}  // namespace rowfleet::collective
