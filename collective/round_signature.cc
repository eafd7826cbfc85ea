#include "collective/round_signature.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"
#include "base/checksum.h"
#include "base/status.h"
#include "collective/group_info.h"

namespace rowfleet::collective {
namespace {

using ClaimList = std::vector<const v1::Claim*>;

// A scalar counts as shape [1], because a one-element view with no shape may be either.
Shape AxesOf(const v1::Terms::Tensor& tensor) {
  return tensor.shape().empty() ? Shape{1} : ShapeOf(tensor);
}

bool SameTensor(const v1::Terms::Tensor& a, const v1::Terms::Tensor& b) {
  return a.dtype() == b.dtype() && AxesOf(a) == AxesOf(b);
}

// Whether `claim` matches `signature`, apart from a root or tensors that the claim leaves open.
bool Fits(const v1::Claim& claim, const v1::Terms& signature) {
  const v1::Terms& own = claim.terms();
  return own.kind() == signature.kind() && own.op() == signature.op() &&
         own.strategy() == signature.strategy() && own.fanout() == signature.fanout() &&
         own.compression() == signature.compression() &&
         (!own.has_root() || own.root() == signature.root()) &&
         (claim.takes_any() || std::ranges::equal(own.tensors(), signature.tensors(), SameTensor));
}

std::string DescribeTensor(const v1::Terms::Tensor& tensor) {
  return Cat(IsValid(DTypeOf(tensor)) ? NameOf(DTypeOf(tensor)) : "?", " ",
             FormatShape(ShapeOf(tensor)));
}

// Describes a claim for an error. Of a list of tensors, only the one at index `shown` is described.
std::string DescribeClaim(const v1::Claim& claim, int shown) {
  constexpr std::array kKinds = {"nothing",   "all_reduce", "reduce",
                                 "broadcast", "all_gather", "reduce_scatter"};
  const v1::Terms& signature = claim.terms();
  std::string text = kKinds[v1::Terms::Kind_IsValid(signature.kind()) ? signature.kind() : 0];
  if (Reduces(signature)) text += Cat("(", NameOf(static_cast<CollectiveOp>(signature.op())), ")");
  if (signature.has_root())
    text += Cat(Reduces(signature) ? " to peer " : " from peer ", signature.root());
  if (signature.tensors_size() == 1) {
    text += Cat(" of ", DescribeTensor(signature.tensors(0)));
  } else if (!claim.takes_any()) {
    text += Cat(" of ", signature.tensors_size(), " tensors");
    if (shown < signature.tensors_size()) {
      text += Cat(" (number ", shown, " is ", DescribeTensor(signature.tensors(shown)), ")");
    }
  }
  text += Cat(
      " by ",
      Strategy{static_cast<Strategy::Kind>(signature.strategy()), signature.fanout()}.ToString());
  if (signature.compression() == v1::COMPRESSION_NONE) return text;
  return Cat(text, " as ", NameOf(static_cast<Compression>(signature.compression())));
}

std::string WhoAskedForWhat(const ClaimList& claims, const v1::Terms& reference) {
  constexpr size_t kMostShown = 6;
  int shown = reference.tensors_size();  // The first tensor on which the claims differ.
  for (const v1::Claim* claim : claims) {
    const auto& tensors = claim->terms().tensors();
    const auto differs = std::ranges::mismatch(tensors, reference.tensors(), SameTensor).in1;
    if (differs != tensors.end()) shown = std::min<int>(shown, differs - tensors.begin());
  }
  std::vector<std::pair<std::string, std::vector<PeerId>>> variants;
  for (const v1::Claim* claim : claims) {
    const std::string description = claim->complaint().empty()
                                        ? Cat("asked for ", DescribeClaim(*claim, shown))
                                        : Cat("made a bad call: ", claim->complaint());
    auto variant =
        std::ranges::find_if(variants, [&](const auto& one) { return one.first == description; });
    if (variant == variants.end()) variant = variants.insert(variant, {description, {}});
    variant->second.insert(variant->second.end(), claim->peers().begin(), claim->peers().end());
  }
  std::vector<std::string> lines;
  for (const auto& [description, peers] : variants) {
    if (lines.size() < kMostShown) lines.push_back(Cat(NamePeers(peers), " ", description));
  }
  return Cat(absl::StrJoin(lines, "; "), variants.size() > kMostShown ? "; and more" : "");
}

// The claim that the others are compared with: a broadcast's sender's, or else the first.
const v1::Claim& ReferenceClaim(const ClaimList& claims) {
  const auto sender = std::ranges::find_if(claims, &v1::Claim::sends);
  return **(sender == claims.end() ? claims.begin() : sender);
}

std::string FindMismatch(const ClaimList& claims) {
  const v1::Terms& signature = ReferenceClaim(claims).terms();
  const auto all = [&](auto holds) { return std::ranges::all_of(claims, holds); };
  if (!all([](auto* claim) { return claim->complaint().empty(); })) return "a call is not valid";
  const bool same_kind =
      all([&](auto* claim) { return claim->terms().kind() == signature.kind(); });
  const auto senders = std::ranges::count_if(claims, &v1::Claim::sends);
  if (same_kind && senders > 1) return Cat("a broadcast has one sender, and this has ", senders);
  if (!all([&](auto* claim) { return Fits(*claim, signature); })) return "the members disagree";
  if (signature.has_root() &&
      all([&](auto* claim) { return std::ranges::count(claim->peers(), signature.root()) == 0; })) {
    return Cat("the group has no peer ", signature.root());
  }
  if (signature.kind() == v1::Terms::KIND_BROADCAST && senders == 0) return "nobody sends";
  return "";
}

}  // namespace

absl::Status CheckSignature(const v1::Terms& signature, int64_t peers) {
  if (!v1::Terms::Kind_IsValid(signature.kind()) || !v1::Terms::Op_IsValid(signature.op()) ||
      !v1::Terms::Strategy_IsValid(signature.strategy()) ||
      !v1::Compression_IsValid(signature.compression())) {
    return InvalidArgument("it has an unknown op, strategy or compression");
  }
  if (signature.strategy() == v1::Terms::STRATEGY_TREE && signature.fanout() < 1) {
    return InvalidArgument("in tree(", signature.fanout(),
                           "), the children of a node must be 1 or more");
  }
  if (!Reduces(signature) && signature.compression() != v1::COMPRESSION_NONE) {
    return InvalidArgument("only a reduction can be compressed");
  }
  int64_t total = 0;
  for (const v1::Terms::Tensor& tensor : signature.tensors()) {
    if (!IsValid(DTypeOf(tensor))) return InvalidArgument("there is no dtype ", tensor.dtype());
    if (Reduces(signature) && DTypeOf(tensor) == DType::kBool) {
      return InvalidArgument("bool cannot be reduced; use uint8");
    }
    RF_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(DTypeOf(tensor), AxesOf(tensor)));
    if (__builtin_add_overflow(total, bytes, &total)) {
      return InvalidArgument("the tensors are too large");
    }
    if (HasBlocks(signature) && AxesOf(tensor)[0] % peers != 0) {
      return InvalidArgument("the first axis of ", DescribeTensor(tensor),
                             " does not divide among ", peers, " peers");
    }
  }
  return absl::OkStatus();
}

uint64_t Fingerprint(const v1::Terms& signature) {
  std::vector<int64_t> words = {signature.kind(),   signature.op(),          signature.strategy(),
                                signature.fanout(), signature.compression(), signature.root()};
  for (const v1::Terms::Tensor& tensor : signature.tensors()) {
    const Shape axes = AxesOf(tensor);
    words.insert(words.end(), {tensor.dtype(), std::ssize(axes)});
    words.insert(words.end(), axes.begin(), axes.end());
  }
  return Checksum(std::as_bytes(std::span(words))) | 1U;
}

v1::Verdict MakeVerdict(std::span<const v1::Claims> nodes) {
  ClaimList claims;
  for (const v1::Claims& node : nodes) {
    for (const v1::Claim& claim : node.claims()) claims.push_back(&claim);
  }
  v1::Verdict verdict;
  verdict.set_round(nodes[0].round());
  if (claims.empty()) {
    verdict.set_error("nobody has asked for anything");
  } else if (const std::string mismatch = FindMismatch(claims); !mismatch.empty()) {
    verdict.set_error(Cat(mismatch, ": ", WhoAskedForWhat(claims, ReferenceClaim(claims).terms())));
  } else if (ReferenceClaim(claims).sends()) {
    *verdict.mutable_terms() = ReferenceClaim(claims).terms();
  }
  return verdict;
}

const v1::Terms* LocalSignature(const v1::Claims& node) {
  ClaimList claims;
  for (const v1::Claim& claim : node.claims()) claims.push_back(&claim);
  const v1::Terms& signature = ReferenceClaim(claims).terms();
  const auto senders = std::ranges::count_if(claims, &v1::Claim::sends);
  const bool agree = std::ranges::all_of(claims, [&](const v1::Claim* claim) {
    return claim->complaint().empty() && Fits(*claim, signature);
  });
  return agree && senders == (signature.kind() == v1::Terms::KIND_BROADCAST ? 1 : 0) ? &signature
                                                                                     : nullptr;
}

}  // namespace rowfleet::collective
