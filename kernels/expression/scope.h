#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/expression/compile.h"
#include "kernels/expression/functions.h"
#include "kernels/expression/tokens.h"

namespace rowfleet {

// A part of an expression that has been read.
struct Term {
  ValueGraph::Value value;
  Type type;
  std::string_view where;  // Its first token.
};

// What each name in an expression stands for. A name that is read before it is assigned is state;
// one that is assigned first is a temporary. Names are views of the source, so errors can point.
class Scope {
 public:
  // All three arguments must outlive this object.
  Scope(const ExpressionSource& source, std::span<const Token> tokens, ValueGraph& graph);

  absl::StatusOr<Term> Read(std::string_view name);
  absl::Status Assign(std::string_view name, const Term& term);

  // Checks for what was left unused, which is most likely misspelt.
  absl::StatusOr<Expression> Finish() const;

 private:
  absl::StatusOr<ValueGraph::Value> Introduce(std::string_view name);
  absl::StatusOr<ValueGraph::Value> ReadParameter(std::string_view name, double number);
  bool pushes() const { return source_.use == ExpressionSource::Use::kPush; }
  std::string_view output_name() const { return pushes() ? "row" : "value"; }
  std::string_view input_name() const { return pushes() ? "value" : "row"; }

  const ExpressionSource& source_;
  ValueGraph& graph_;
  std::set<std::string_view> assigned_;  // Anywhere in the source.
  std::map<std::string_view, Term> bound_;
  std::set<std::string_view> read_;
  std::vector<std::string_view> state_;
};

// Whether the token makes the name before it the target of a statement.
bool IsAssignment(const Token& token);

}  // namespace rowfleet
