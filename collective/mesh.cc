#include "collective/mesh.h"

#include <algorithm>

#include "base/status.h"
#include "net/wire/rows_codec.h"

namespace rowfleet::collective {

Mesh::Mesh(const Lineup& lineup, int self, Poller& poller, Listener* listener,
           Credentials credentials, bool same_host)
    : lineup_(lineup),
      self_(self),
      poller_(poller),
      listener_(listener),
      credentials_(std::move(credentials)) {
  if (same_host && lineup.size() > 1 && lineup.hub() != kNoNode) {
    arena_ = Arena::Make(lineup, credentials_.token).value_or(nullptr);
  }
}

std::unique_ptr<Call> Mesh::Dial(int node) {
  const absl::StatusOr<Address> address = Address::Parse(lineup_.node(node).address());
  Credentials credentials = credentials_;
  if (const Tls* own = credentials_.tls.get()) {
    credentials.tls = std::make_shared<Tls>(
        Tls{lineup_.node(node).certificate(), own->certificate, own->key, kMemberName});
  }
  Channel channel(poller_, address.value_or(Address()), std::move(credentials));
  return std::make_unique<Call>(channel, kTalkPath);
}

Link& Mesh::To(int node) {
  const auto [found, is_new] = links_.try_emplace(node);
  Link& link = found->second;
  if (!is_new) return link;
  link.Retire(first_live_round_);
  if (lineup_.Dials(self_, node)) {
    link.Open(Dial(node));
    SayHello(link);
  }
  return link;
}

void Mesh::Probe(int node) {
  if (lineup_.Listens(node) && !probes_.contains(node)) probes_[node] = Dial(node);
}

void Mesh::SayHello(Link& link) const {
  v1::Letter::Hello& hello = *link.Note().mutable_hello();
  hello.set_group(lineup_.proto().id());
  hello.set_node(self_);
  hello.set_arena(arena_ == nullptr ? 0 : arena_->name());
}

void Mesh::HearHello(Link& link, const v1::Letter::Hello& hello) {
  if (arena_ == nullptr || hello.arena() == 0) return;
  absl::StatusOr<Arena::View> view = Arena::View::Map(hello.arena(), lineup_, credentials_.token);
  if (view.ok()) link.SetView(*std::move(view));
}

// It is null afterwards if there is no more to wait for.
void Mesh::Identify(std::unique_ptr<Call>& stranger) {
  std::optional<InFrame> frame = stranger->TakeReply();
  if (!frame) {
    if (stranger->outcome()) stranger.reset();
    return;
  }
  std::unique_ptr<Call> call = std::move(stranger);
  Link::Notes notes;
  if (!ParseHeaderAndRows(*frame, notes).ok()) return;
  const int node = notes.hello().node();
  if (notes.hello().group() != lineup_.proto().id() || node < 0 || node >= lineup_.size() ||
      node == self_ || !lineup_.Dials(node, self_) || !To(node).is_new()) {
    return;
  }
  To(node).Open(std::move(call), std::move(frame));
  SayHello(To(node));
}

std::vector<Mesh::Letter> Mesh::Read() {
  if (listener_ != nullptr) {
    if (auto call = listener_->Accept(kTalkPath)) strangers_.push_back(std::move(call));
    for (std::unique_ptr<Call>& stranger : strangers_) Identify(stranger);
    strangers_.remove(nullptr);
  }
  for (auto& [node, probe] : probes_) {
    if (probe == nullptr || (To(node).is_new() && !probe->outcome())) continue;
    if (To(node).is_new() && IsRefusal(*probe->outcome())) To(node).Close(*probe->outcome());
    probe.reset();
  }
  std::vector<Letter> letters;
  for (auto& [node, link] : links_) {
    while (std::optional<Link::Notes> notes = link.Read()) {
      if (notes->has_hello()) HearHello(link, notes->hello());
      letters.push_back({node, *std::move(notes)});
    }
  }
  return letters;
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

void Mesh::Retire(uint64_t first_live_round) {
  first_live_round_ = first_live_round;
  for (auto& [node, link] : links_) link.Retire(first_live_round);
}

size_t Mesh::BytesRead() const {
  size_t bytes = 0;
  for (const auto& [node, link] : links_) bytes += link.bytes_read();
  return bytes;
}

Room Mesh::MakeRoom(size_t bytes, std::span<const int> nodes) {
  // A small chunk is as quick in its letter, and then needs no receipt.
  const size_t least_shared = std::min<size_t>(16 << 10, lineup_.chunk_bytes() / 2);
  if (arena_ != nullptr && bytes >= least_shared && bytes <= lineup_.chunk_bytes() &&
      std::ranges::any_of(nodes, [&](int node) { return To(node).shares_memory(); })) {
    if (std::optional<Room> room = arena_->Take()) return *std::move(room);
  }
  return Room::From(*buffers_, bytes);
}

}  // namespace rowfleet::collective
