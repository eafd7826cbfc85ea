#include "collective/mesh.h"

#include <algorithm>

#include "base/status.h"
#include "net/wire/rows_codec.h"

namespace rowfleet::collective {

Mesh::Mesh(const GroupInfo& group, int self, Poller& poller, Listener* listener,
           Credentials credentials, bool same_host)
    : group_(group),
      self_(self),
      poller_(poller),
      listener_(listener),
      credentials_(std::move(credentials)) {
  if (same_host && group.size() > 1 && group.hub() != kNoNode) {
    shm_pool_ = ShmPool::Make(group, credentials_.token).value_or(nullptr);
  }
}

std::unique_ptr<Call> Mesh::Dial(int node) {
  const absl::StatusOr<Address> address = Address::Parse(group_.node(node).address());
  Credentials credentials = credentials_;
  if (const Tls* own = credentials_.tls.get()) {
    credentials.tls = std::make_shared<Tls>(
        Tls{group_.node(node).certificate(), own->certificate, own->key, kNodeCertificateName});
  }
  Channel channel(poller_, address.value_or(Address()), std::move(credentials));
  return std::make_unique<Call>(channel, kTalkPath);
}

Link& Mesh::To(int node) {
  const auto [found, is_new] = links_.try_emplace(node);
  Link& link = found->second;
  if (!is_new) return link;
  link.DropRoundsBefore(first_live_round_);
  if (group_.Dials(self_, node)) {
    link.Open(Dial(node));
    SendHello(link);
  }
  return link;
}

void Mesh::Probe(int node) {
  if (group_.Listens(node) && !probes_.contains(node)) probes_[node] = Dial(node);
}

void Mesh::SendHello(Link& link) const {
  v1::Letter::Hello& hello = *link.NextHeader().mutable_hello();
  hello.set_group(group_.proto().id());
  hello.set_node(self_);
  hello.set_arena(shm_pool_ == nullptr ? 0 : shm_pool_->name());
}

void Mesh::OnHello(Link& link, const v1::Letter::Hello& hello) {
  if (shm_pool_ == nullptr || hello.arena() == 0) return;
  absl::StatusOr<ShmPool::View> view =
      ShmPool::View::Map(hello.arena(), group_, credentials_.token);
  if (view.ok()) link.SetView(*std::move(view));
}

// Gives an accepted stream to the link of the node that its hello names, or drops the stream if the
// hello is not valid. `accepted` stays non-null only while its first message is awaited.
void Mesh::Identify(std::unique_ptr<Call>& accepted) {
  std::optional<InFrame> frame = accepted->TakeReply();
  if (!frame) {
    if (accepted->outcome()) accepted.reset();
    return;
  }
  std::unique_ptr<Call> call = std::move(accepted);
  Link::Header header;
  if (!ParseHeaderAndRows(*frame, header).ok()) return;
  const int node = header.hello().node();
  if (header.hello().group() != group_.proto().id() || node < 0 || node >= group_.size() ||
      node == self_ || !group_.Dials(node, self_) || !To(node).is_new()) {
    return;
  }
  To(node).Open(std::move(call), std::move(frame));
  SendHello(To(node));
}

std::vector<Mesh::Received> Mesh::Read() {
  if (listener_ != nullptr) {
    if (auto call = listener_->Accept(kTalkPath)) unidentified_.push_back(std::move(call));
    for (std::unique_ptr<Call>& accepted : unidentified_) Identify(accepted);
    unidentified_.remove(nullptr);
  }
  for (auto& [node, probe] : probes_) {
    if (probe == nullptr || (To(node).is_new() && !probe->outcome())) continue;
    if (To(node).is_new() && IsRefusal(*probe->outcome())) To(node).Close(*probe->outcome());
    probe.reset();
  }
  std::vector<Received> messages;
  for (auto& [node, link] : links_) {
    while (std::optional<Link::Header> header = link.Read()) {
      if (header->has_hello()) OnHello(link, header->hello());
      messages.push_back({node, *std::move(header)});
    }
  }
  return messages;
}

void Mesh::Write() {
  for (auto& [node, link] : links_) link.Write();
}

std::vector<int> Mesh::Unflushed() const {
  std::vector<int> nodes;
  for (const auto& [node, link] : links_) {
    if (!link.IsFlushed()) nodes.push_back(node);
  }
  return nodes;
}

void Mesh::DropRoundsBefore(uint64_t first_live_round) {
  first_live_round_ = first_live_round;
  for (auto& [node, link] : links_) link.DropRoundsBefore(first_live_round);
}

void Mesh::Reclaim() {
  for (auto& [node, link] : links_) link.Reclaim();
}

size_t Mesh::BytesRead() const {
  size_t bytes = 0;
  for (const auto& [node, link] : links_) bytes += link.bytes_read();
  return bytes;
}

ChunkBuffer Mesh::Allocate(size_t bytes, std::span<const int> nodes) {
  // A small chunk travels as fast inline, and may then need no ack.
  const size_t least_shared = std::min<size_t>(16 << 10, group_.chunk_bytes() / 2);
  if (shm_pool_ != nullptr && bytes >= least_shared && bytes <= group_.chunk_bytes() &&
      std::ranges::any_of(nodes, [&](int node) { return To(node).shares_memory(); })) {
    if (std::optional<ChunkBuffer> buffer = shm_pool_->Take()) return *std::move(buffer);
  }
  return ChunkBuffer::From(*buffers_, bytes);
}

}  // namespace rowfleet::collective
