#include "server/replica/state_codec.h"

#include "base/status.h"

namespace rowfleet {
v1::Outcome ToProto(const absl::Status& status) {
  v1::Outcome outcome;
  outcome.set_code(static_cast<int>(status.code()));
  outcome.set_message(MessageOf(status));
  return outcome;
}

absl::Status FromProto(const v1::Outcome& outcome) {
  return {static_cast<absl::StatusCode>(outcome.code()), outcome.message()};
}

v1::LedgerImage StateCodec::Encode(const DedupTable& dedup_table) {
  v1::LedgerImage image;
  image.set_next_client_id(Raw(dedup_table.live_clients_.next));
  for (const ClientId client : dedup_table.live_clients_.ids) image.add_live_clients(Raw(client));
  for (const auto& [key, writes] : dedup_table.writes_) {
    v1::LedgerImage::Account& out = *image.add_accounts();
    out.set_client_id(Raw(key.first));
    out.set_table_id(Raw(key.second));
    out.set_acknowledged(writes.acknowledged);
    for (const auto& [sequence, chunk] : writes.applied) {
      out.add_sequences(sequence);
      out.add_chunks(chunk);
    }
  }
  return image;
}

DedupTable StateCodec::Decode(const v1::LedgerImage& image) {
  DedupTable dedup_table;
  dedup_table.live_clients_.next = ClientId{image.next_client_id()};
  for (const uint64_t client : image.live_clients())
    dedup_table.live_clients_.ids.insert(ClientId{client});
  for (const v1::LedgerImage::Account& in : image.accounts()) {
    DedupTable::ClientWrites& writes =
        dedup_table.writes_[{ClientId{in.client_id()}, TableId{in.table_id()}}];
    writes.acknowledged = in.acknowledged();
    for (int i = 0; i < in.chunks_size(); ++i)
      writes.applied.emplace(in.sequences(i), in.chunks(i));
  }
  return dedup_table;
}

v1::StepsImage StateCodec::Encode(const SyncStepBuffer& steps,
                                  const std::function<void(const BufferedRows&)>& save) {
  v1::StepsImage image;
  for (const auto& [key, group] : steps.groups_) {
    v1::StepsImage::Group& out = *image.add_groups();
    out.set_table_id(Raw(key.table));
    out.set_job_id(key.job);
    out.set_role(key.role);
    out.set_world_size(key.world_size);
    out.set_applied(group.applied);
    out.set_used(group.used);
    *out.mutable_last_failure() = ToProto(group.last_failure);
    for (const auto& [rank, part] : group.open) {
      v1::StepsImage::Part& open = *out.add_open();
      open.set_rank(rank);
      open.set_client_id(Raw(part.ticket.client));
      open.set_sequence(part.ticket.sequence);
      open.set_number(part.ticket.number);
      if (part.ticket.learning_rate) open.set_learning_rate(*part.ticket.learning_rate);
      open.set_chunks(part.chunks);
      for (const auto& [chunk, rows] : part.rows) {
        open.add_held_chunks(chunk);
        save(*rows);
      }
    }
    for (const auto& [client, outcome] : group.outcomes) {
      v1::StepsImage::Ending& ending = *out.add_endings();
      ending.set_client_id(Raw(client));
      ending.set_sequence(outcome.sequence);
      *ending.mutable_outcome() = ToProto(outcome.status);
    }
  }
  return image;
}

SyncStepBuffer StateCodec::Decode(
    const v1::StepsImage& image, const std::function<std::shared_ptr<const BufferedRows>()>& load) {
  SyncStepBuffer steps;
  for (const v1::StepsImage::Group& in : image.groups()) {
    const StepGroup key{TableId{in.table_id()}, in.job_id(), in.role(), in.world_size()};
    SyncStepBuffer::Group& group = steps.groups_[key];
    group.applied = in.applied();
    group.used = in.used();
    group.last_failure = FromProto(in.last_failure());
    for (const v1::StepsImage::Part& open : in.open()) {
      SyncStepBuffer::Part& part = group.open[open.rank()];
      part.ticket = {key, open.rank(), ClientId{open.client_id()}, open.sequence(), open.number()};
      if (open.has_learning_rate()) part.ticket.learning_rate = open.learning_rate();
      part.chunks = open.chunks();
      for (const uint32_t chunk : open.held_chunks()) part.rows[chunk] = load();
    }
    for (const v1::StepsImage::Ending& ending : in.endings()) {
      group.outcomes[ClientId{ending.client_id()}] = {ending.sequence(),
                                                      FromProto(ending.outcome())};
    }
  }
  return steps;
}

}  // namespace rowfleet
