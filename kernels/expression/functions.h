// The operators and functions of expressions: their types, and how each is made of operations.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "kernels/expression/graph.h"

namespace rowfleet {

enum class Type : char { kNumber = 'n', kCondition = 'c' };

struct Function {
  std::string_view name;       // Or an operator's symbol.
  std::string_view arguments;  // The letter of each one's type.
  Type result;
  bool needs_floating;
  ValueGraph::Value (*build)(ValueGraph& graph, std::span<const ValueGraph::Value> arguments);
};

// Each gives null if there is none.
const Function* FindFunction(std::string_view name);
const Function* FindOperator(std::string_view symbol, size_t operands);

std::string FunctionNames();

// Whether `exponent` makes a power by multiplying alone, which is exact and suits integers.
bool IsSmallWholeExponent(const ValueGraph& graph, ValueGraph::Value exponent);

}  // namespace rowfleet
