#include "kernels/expression/functions.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"

namespace rowfleet {
namespace {

using Value = ValueGraph::Value;
using Arguments = std::span<const Value>;

template <Op kOp>
Value Direct(ValueGraph& graph, Arguments x) {
  return graph.Apply(kOp, x[0], x[x.size() > 1 ? 1 : 0], x[x.size() > 2 ? 2 : 0]);
}

template <Op kOp>
Value Swapped(ValueGraph& graph, Arguments x) {
  return graph.Apply(kOp, x[1], x[0]);
}

template <Op kOp>
constexpr Function Plain(std::string_view name, std::string_view arguments,
                         Type result = Type::kNumber) {
  return {name, arguments, result, NeedsFloating(kOp), Direct<kOp>};
}

Value Same(ValueGraph& /*graph*/, Arguments x) { return x[0]; }

Value Not(ValueGraph& graph, Arguments x) {
  return graph.Apply(Op::kSubtract, graph.Integer(1), x[0]);
}

Value Clamp(ValueGraph& graph, Arguments x) {
  return graph.Apply(Op::kMin, graph.Apply(Op::kMax, x[0], x[1]), x[2]);
}

Value IsNan(ValueGraph& graph, Arguments x) { return graph.Apply(Op::kNotEqual, x[0], x[0]); }

Value IsFinite(ValueGraph& graph, Arguments x) {
  return graph.Apply(Op::kEqual, graph.Apply(Op::kSubtract, x[0], x[0]), graph.Integer(0));
}

Value Sigmoid(ValueGraph& graph, Arguments x) {
  const Value one = graph.Integer(1);
  const Value exp = graph.Apply(Op::kExp, graph.Apply(Op::kNegate, x[0]));
  return graph.Apply(Op::kDivide, one, graph.Apply(Op::kAdd, one, exp));
}

Value Power(ValueGraph& graph, Arguments x) {
  if (!IsSmallWholeExponent(graph, x[1])) return graph.Apply(Op::kPow, x[0], x[1]);
  std::optional<Value> power;
  Value square = x[0];
  for (auto rest = static_cast<int>(*graph.ConstantOf(x[1])); rest > 0; rest /= 2) {
    if (rest % 2 == 1) power = power ? graph.Apply(Op::kMultiply, *power, square) : square;
    square = graph.Apply(Op::kMultiply, square, square);
  }
  return power ? *power : graph.Integer(1);
}

constexpr std::array kOperators = {
    Plain<Op::kAdd>("+", "nn"),
    Plain<Op::kSubtract>("-", "nn"),
    Plain<Op::kMultiply>("*", "nn"),
    Plain<Op::kDivide>("/", "nn"),
    Function{"**", "nn", Type::kNumber, false, Power},
    Function{"+", "n", Type::kNumber, false, Same},
    Plain<Op::kNegate>("-", "n"),
    Plain<Op::kLess>("<", "nn", Type::kCondition),
    Plain<Op::kLessOrEqual>("<=", "nn", Type::kCondition),
    Function{">", "nn", Type::kCondition, false, Swapped<Op::kLess>},
    Function{">=", "nn", Type::kCondition, false, Swapped<Op::kLessOrEqual>},
    Plain<Op::kEqual>("==", "nn", Type::kCondition),
    Plain<Op::kNotEqual>("!=", "nn", Type::kCondition),
    Plain<Op::kMin>("and", "cc", Type::kCondition),
    Plain<Op::kMax>("or", "cc", Type::kCondition),
    Function{"not", "c", Type::kCondition, false, Not},
};

constexpr std::array kFunctions = {
    Plain<Op::kAbs>("abs", "n"),
    Plain<Op::kCeil>("ceil", "n"),
    Function{"clamp", "nnn", Type::kNumber, false, Clamp},
    Plain<Op::kExp>("exp", "n"),
    Plain<Op::kFloor>("floor", "n"),
    Function{"isfinite", "n", Type::kCondition, false, IsFinite},
    Function{"isnan", "n", Type::kCondition, false, IsNan},
    Plain<Op::kLog>("log", "n"),
    Plain<Op::kMax>("max", "nn"),
    Plain<Op::kMin>("min", "nn"),
    Function{"pow", "nn", Type::kNumber, false, Power},
    Plain<Op::kRound>("round", "n"),
    Plain<Op::kSelect>("select", "cnn"),
    Function{"sigmoid", "n", Type::kNumber, true, Sigmoid},
    Plain<Op::kSign>("sign", "n"),
    Plain<Op::kSqrt>("sqrt", "n"),
    Plain<Op::kTanh>("tanh", "n"),
};

}  // namespace

const Function* FindFunction(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &Function::name);
  return found == kFunctions.end() ? nullptr : found;
}

const Function* FindOperator(std::string_view symbol, size_t operands) {
  const auto* found = std::ranges::find_if(kOperators, [&](const Function& function) {
    return function.name == symbol && function.arguments.size() == operands;
  });
  return found == kOperators.end() ? nullptr : found;
}

std::string FunctionNames() {
  std::string names;
  for (const Function& function : kFunctions)
    names += Cat(names.empty() ? "" : ", ", function.name);
  return names;
}

bool IsSmallWholeExponent(const ValueGraph& graph, Value exponent) {
  const double number = graph.ConstantOf(exponent).value_or(-1);
  return number >= 0 && number <= 64 && std::floor(number) == number;
}

}  // namespace rowfleet
