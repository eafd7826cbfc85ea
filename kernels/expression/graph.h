#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/expression/bytecode.h"

namespace rowfleet {

// The values that an expression computes, each from earlier ones, on their way to a Bytecode.
// Operations on constants are done at once, in float64 or int64, so `1 - beta` is rounded once.
class ValueGraph {
 public:
  enum class Value : int {};

  explicit ValueGraph(bool floating) : floating_(floating) {}

  bool floating() const { return floating_; }

  Value Input(Slot slot);
  Value Real(double number);  // Only if floating().
  Value Integer(int64_t number);
  Value Apply(Op op, Value a, std::optional<Value> b = {}, std::optional<Value> c = {});

  // The value's number, if it is a constant.
  std::optional<double> ConstantOf(Value value) const;

  // Leaves out what no output needs. An error if the rest is over one of Bytecode's limits.
  absl::StatusOr<Bytecode> Lower(Value output, std::span<const Value> state_outputs) const;

 private:
  struct Node {
    enum class Kind { kInput, kConstant, kOperation };

    Kind kind;
    int64_t bits = 0;  // An input's slot, or a constant as Bytecode stores it.
    Op op = {};
    std::array<Value, 3> operands = {};

    friend bool operator==(const Node&, const Node&) = default;
  };

  const Node& At(Value value) const { return nodes_[static_cast<size_t>(value)]; }
  Value Intern(const Node& node);

  // For each node, the last one that reads it: past the end for an output, and -1 if none does.
  std::vector<int> LastUses(std::span<const Value> outputs) const;

  bool floating_;
  std::vector<Node> nodes_;
};

}  // namespace rowfleet
