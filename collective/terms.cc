#include "collective/terms.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "base/checksum.h"
#include "base/status.h"
#include "collective/lineup.h"

namespace rowfleet::collective {
namespace {

using ClaimList = std::vector<const v1::Claim*>;

// A scalar counts as [1], as a flat view of one element may be either.
Shape AxesOf(const v1::Terms::Tensor& tensor) {
  return tensor.shape().empty() ? Shape{1} : ShapeOf(tensor);
}

bool SameTensor(const v1::Terms::Tensor& a, const v1::Terms::Tensor& b) {
  return a.dtype() == b.dtype() && AxesOf(a) == AxesOf(b);
}

// Whether `claim` asks for `terms`, as far as it knows them.
bool Fits(const v1::Claim& claim, const v1::Terms& terms) {
  const v1::Terms& own = claim.terms();
  return own.kind() == terms.kind() && own.op() == terms.op() &&
         own.strategy() == terms.strategy() && own.fanout() == terms.fanout() &&
         own.compression() == terms.compression() &&
         (!own.has_root() || own.root() == terms.root()) &&
         (claim.takes_any() || std::ranges::equal(own.tensors(), terms.tensors(), SameTensor));
}

std::string DescribeTensor(const v1::Terms::Tensor& tensor) {
  return Cat(IsValid(DTypeOf(tensor)) ? NameOf(DTypeOf(tensor)) : "?", " ",
             FormatShape(ShapeOf(tensor)));
}

// Of a list it shows only the tensor at `shown`.
std::string DescribeClaim(const v1::Claim& claim, int shown) {
  constexpr std::array kKinds = {"nothing",   "all_reduce", "reduce",
                                 "broadcast", "all_gather", "reduce_scatter"};
  const v1::Terms& terms = claim.terms();
  std::string text = kKinds[v1::Terms::Kind_IsValid(terms.kind()) ? terms.kind() : 0];
  if (Reduces(terms)) text += Cat("(", NameOf(static_cast<CollectiveOp>(terms.op())), ")");
  if (terms.has_root()) text += Cat(Reduces(terms) ? " to peer " : " from peer ", terms.root());
  if (terms.tensors_size() == 1) {
    text += Cat(" of ", DescribeTensor(terms.tensors(0)));
  } else if (!claim.takes_any()) {
    text += Cat(" of ", terms.tensors_size(), " tensors");
    if (shown < terms.tensors_size()) {
      text += Cat(" (number ", shown, " is ", DescribeTensor(terms.tensors(shown)), ")");
    }
  }
  text += Cat(" by ",
              Strategy{static_cast<Strategy::Kind>(terms.strategy()), terms.fanout()}.ToString());
  if (terms.compression() == v1::COMPRESSION_NONE) return text;
  return Cat(text, " as ", NameOf(static_cast<Compression>(terms.compression())));
}

std::string WhoAskedForWhat(const ClaimList& claims, const v1::Terms& usual) {
  constexpr size_t kMostShown = 6;
  int shown = usual.tensors_size();  // The first tensor on which they differ.
  for (const v1::Claim* claim : claims) {
    const auto& tensors = claim->terms().tensors();
    const auto differs = std::ranges::mismatch(tensors, usual.tensors(), SameTensor).in1;
    if (differs != tensors.end()) shown = std::min<int>(shown, differs - tensors.begin());
  }
  std::vector<std::pair<std::string, std::vector<PeerId>>> camps;
  for (const v1::Claim* claim : claims) {
    const std::string wish = claim->complaint().empty()
                                 ? Cat("asked for ", DescribeClaim(*claim, shown))
                                 : Cat("made a bad call: ", claim->complaint());
    auto camp = std::ranges::find_if(camps, [&](const auto& one) { return one.first == wish; });
    if (camp == camps.end()) camp = camps.insert(camp, {wish, {}});
    camp->second.insert(camp->second.end(), claim->peers().begin(), claim->peers().end());
  }
  std::vector<std::string> lines;
  for (const auto& [wish, peers] : camps) {
    if (lines.size() < kMostShown) lines.push_back(Cat(NamePeers(peers), " ", wish));
  }
  return Cat(absl::StrJoin(lines, "; "), camps.size() > kMostShown ? "; and more" : "");
}

// The sender's claim, or else the first.
const v1::Claim& Leading(const ClaimList& claims) {
  const auto sender = std::ranges::find_if(claims, &v1::Claim::sends);
  return **(sender == claims.end() ? claims.begin() : sender);
}

std::string FindFault(const ClaimList& claims) {
  const v1::Terms& terms = Leading(claims).terms();
  const auto all = [&](auto holds) { return std::ranges::all_of(claims, holds); };
  if (!all([](auto* claim) { return claim->complaint().empty(); })) return "a call is not valid";
  const bool same_kind = all([&](auto* claim) { return claim->terms().kind() == terms.kind(); });
  const auto senders = std::ranges::count_if(claims, &v1::Claim::sends);
  if (same_kind && senders > 1) return Cat("a broadcast has one sender, and this has ", senders);
  if (!all([&](auto* claim) { return Fits(*claim, terms); })) return "the members disagree";
  if (terms.has_root() &&
      all([&](auto* claim) { return std::ranges::count(claim->peers(), terms.root()) == 0; })) {
    return Cat("the group has no peer ", terms.root());
  }
  if (terms.kind() == v1::Terms::KIND_BROADCAST && senders == 0) return "nobody sends";
  return "";
}

}  // namespace

absl::Status CheckTerms(const v1::Terms& terms, int64_t peers) {
  if (!v1::Terms::Kind_IsValid(terms.kind()) || !v1::Terms::Op_IsValid(terms.op()) ||
      !v1::Terms::Strategy_IsValid(terms.strategy()) ||
      !v1::Compression_IsValid(terms.compression())) {
    return InvalidArgument("it has an unknown op, strategy or compression");
  }
  if (terms.strategy() == v1::Terms::STRATEGY_TREE && terms.fanout() < 1) {
    return InvalidArgument("in tree(", terms.fanout(),
                           "), the children of a node must be 1 or more");
  }
  if (!Reduces(terms) && terms.compression() != v1::COMPRESSION_NONE) {
    return InvalidArgument("only a reduction can be compressed");
  }
  int64_t total = 0;
  for (const v1::Terms::Tensor& tensor : terms.tensors()) {
    if (!IsValid(DTypeOf(tensor))) return InvalidArgument("there is no dtype ", tensor.dtype());
    if (Reduces(terms) && DTypeOf(tensor) == DType::kBool) {
      return InvalidArgument("bool cannot be reduced; use uint8");
    }
    RF_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(DTypeOf(tensor), AxesOf(tensor)));
    if (__builtin_add_overflow(total, bytes, &total)) {
      return InvalidArgument("the tensors are too large");
    }
    if (HasBlocks(terms) && AxesOf(tensor)[0] % peers != 0) {
      return InvalidArgument("the first axis of ", DescribeTensor(tensor),
                             " does not divide among ", peers, " peers");
    }
  }
  return absl::OkStatus();
}

uint64_t Fingerprint(const v1::Terms& terms) {
  std::vector<int64_t> words = {terms.kind(),   terms.op(),          terms.strategy(),
                                terms.fanout(), terms.compression(), terms.root()};
  for (const v1::Terms::Tensor& tensor : terms.tensors()) {
    const Shape axes = AxesOf(tensor);
    words.insert(words.end(), {tensor.dtype(), std::ssize(axes)});
    words.insert(words.end(), axes.begin(), axes.end());
  }
  return Checksum(std::as_bytes(std::span(words))) | 1U;
}

v1::Verdict Judge(std::span<const v1::Claims> nodes) {
  ClaimList claims;
  for (const v1::Claims& node : nodes) {
    for (const v1::Claim& claim : node.claims()) claims.push_back(&claim);
  }
  v1::Verdict verdict;
  verdict.set_round(nodes[0].round());
  if (claims.empty()) {
    verdict.set_error("nobody has asked for anything");
  } else if (const std::string fault = FindFault(claims); !fault.empty()) {
    verdict.set_error(Cat(fault, ": ", WhoAskedForWhat(claims, Leading(claims).terms())));
  } else if (Leading(claims).sends()) {
    *verdict.mutable_terms() = Leading(claims).terms();
  }
  return verdict;
}

const v1::Terms* OwnTerms(const v1::Claims& node) {
  ClaimList claims;
  for (const v1::Claim& claim : node.claims()) claims.push_back(&claim);
  const v1::Terms& terms = Leading(claims).terms();
  const auto senders = std::ranges::count_if(claims, &v1::Claim::sends);
  const bool agree = std::ranges::all_of(claims, [&](const v1::Claim* claim) {
    return claim->complaint().empty() && Fits(*claim, terms);
  });
  return agree && senders == (terms.kind() == v1::Terms::KIND_BROADCAST ? 1 : 0) ? &terms : nullptr;
}

}  // namespace rowfleet::collective
