#include "kernels/expression/graph.h"

#include <algorithm>
#include <bit>

#include "base/ids.h"
#include "base/status.h"

namespace rowfleet {

ValueGraph::Value ValueGraph::Intern(const Node& node) {
  const auto index = static_cast<size_t>(std::ranges::find(nodes_, node) - nodes_.begin());
  if (index == nodes_.size()) nodes_.push_back(node);
  return static_cast<Value>(index);
}

ValueGraph::Value ValueGraph::Input(Slot slot) { return Intern({Node::Kind::kInput, slot}); }

ValueGraph::Value ValueGraph::Real(double number) {
  // One form of NaN, as its sign differs between processors.
  return Intern({Node::Kind::kConstant, std::bit_cast<int64_t>(Narrow<double>(number))});
}

ValueGraph::Value ValueGraph::Integer(int64_t number) {
  return floating_ ? Real(static_cast<double>(number)) : Intern({Node::Kind::kConstant, number});
}

std::optional<double> ValueGraph::ConstantOf(Value value) const {
  const Node& node = At(value);
  if (node.kind != Node::Kind::kConstant) return std::nullopt;
  return floating_ ? std::bit_cast<double>(node.bits) : static_cast<double>(node.bits);
}

ValueGraph::Value ValueGraph::Apply(Op op, Value a, std::optional<Value> b,
                                    std::optional<Value> c) {
  const std::array operands = {a, b.value_or(a), c.value_or(a)};
  if (!std::ranges::all_of(operands, [&](Value value) { return ConstantOf(value).has_value(); })) {
    return Intern({Node::Kind::kOperation, 0, op, operands});
  }
  const auto [x, y, z] = operands;
  if (floating_) return Real(Evaluate(op, *ConstantOf(x), *ConstantOf(y), *ConstantOf(z)));
  return Integer(Evaluate(op, At(x).bits, At(y).bits, At(z).bits));
}

std::vector<int> ValueGraph::LastUses(std::span<const Value> outputs) const {
  const auto count = static_cast<int>(nodes_.size());
  std::vector<int> last_use(count, -1);
  for (const Value output : outputs) last_use[Raw(output)] = count;
  for (int i = count - 1; i >= 0; --i) {
    if (last_use[i] < 0 || nodes_[i].kind != Node::Kind::kOperation) continue;
    for (const Value operand : nodes_[i].operands) {
      last_use[Raw(operand)] = std::max(last_use[Raw(operand)], i);
    }
  }
  return last_use;
}

absl::StatusOr<Bytecode> ValueGraph::Lower(Value output,
                                           std::span<const Value> state_outputs) const {
  std::vector<Value> outputs(state_outputs.begin(), state_outputs.end());
  outputs.push_back(output);
  const std::vector<int> last_use = LastUses(outputs);

  Bytecode program{.states = static_cast<int>(state_outputs.size())};
  std::vector<Slot> slots(nodes_.size());
  // A bit for each register. All inputs are filled at the start, wherever they are first read.
  uint32_t busy = (1U << (Bytecode::kFirstState + program.states)) - 1;
  for (int i = 0; i < std::ssize(nodes_); ++i) {
    const Node& node = nodes_[i];
    if (last_use[i] < 0) continue;
    if (node.kind == Node::Kind::kInput) {
      slots[i] = static_cast<Slot>(node.bits);
    } else if (node.kind == Node::Kind::kConstant) {
      if (program.constant_count == Bytecode::kMaxConstants) {
        return InvalidArgument("the expression has over ", Bytecode::kMaxConstants, " constants");
      }
      slots[i] = Bytecode::kRegisters + program.constant_count;
      program.constants[program.constant_count++] = node.bits;
    } else {
      if (program.length == Bytecode::kMaxInstructions) {
        return InvalidArgument("the expression has over ", program.length, " operations");
      }
      slots[i] = std::countr_one(busy);
      if (slots[i] == Bytecode::kRegisters) {
        return InvalidArgument("the expression holds over ", Bytecode::kRegisters,
                               " values at once");
      }
      busy |= 1U << slots[i];
      const auto [a, b, c] = node.operands;
      program.code[program.length++] = {node.op, slots[i], slots[Raw(a)], slots[Raw(b)],
                                        slots[Raw(c)]};
      for (const Value operand : node.operands) {
        const Slot slot = slots[Raw(operand)];
        if (last_use[Raw(operand)] == i && slot < Bytecode::kRegisters) busy &= ~(1U << slot);
      }
    }
  }
  program.output = slots[Raw(output)];
  for (int i = 0; i < program.states; ++i) program.state_outputs[i] = slots[Raw(outputs[i])];
  return program;
}

}  // namespace rowfleet
