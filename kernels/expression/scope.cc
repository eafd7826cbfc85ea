#include "kernels/expression/scope.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/status.h"

namespace rowfleet {

bool IsAssignment(const Token& token) {
  const std::string_view text = token.text;
  return text == "=" || text == "+=" || text == "-=" || text == "*=" || text == "/=";
}

Scope::Scope(const ExpressionSource& source, std::span<const Token> tokens, ValueGraph& graph)
    : source_(source), graph_(graph) {
  for (size_t i = 1; i < tokens.size(); ++i) {
    if (IsAssignment(tokens[i])) assigned_.insert(tokens[i - 1].text);
  }
}

absl::StatusOr<Term> Scope::Read(std::string_view name) {
  read_.insert(name);
  if (!bound_.contains(name)) {
    RF_ASSIGN_OR_RETURN(const ValueGraph::Value value, Introduce(name));
    bound_[name] = {value, Type::kNumber};
  }
  return Term{bound_[name].value, bound_[name].type, name};
}

absl::StatusOr<ValueGraph::Value> Scope::Introduce(std::string_view name) {
  const auto error = [&](const auto&... parts) {
    return ErrorAt(source_.text, name, Cat(parts...));
  };
  if (name == "row") return graph_.Input(Bytecode::kRow);
  if (name == "value" && pushes()) return graph_.Input(Bytecode::kValue);
  if (const auto given = source_.parameters.find(std::string(name));
      given != source_.parameters.end()) {
    return ReadParameter(name, given->second);
  }
  if (name == "inf" && graph_.floating()) {
    return graph_.Real(std::numeric_limits<double>::infinity());
  }
  if (name == "value") return error("a pull has no value to read; it assigns value from row");
  if (!assigned_.contains(name)) {
    return error(Quote(name), " is neither a parameter that was given, nor assigned anywhere");
  }
  if (!pushes()) return error(Quote(name), " is read before it is assigned; a pull keeps no state");
  if (state_.size() == Bytecode::kMaxStates) {
    return error(Quote(name), " is state, of which there may be ", Bytecode::kMaxStates, " arrays");
  }
  state_.push_back(name);
  return graph_.Input(Bytecode::kFirstState + state_.size() - 1);
}

absl::StatusOr<ValueGraph::Value> Scope::ReadParameter(std::string_view name, double number) {
  if (graph_.floating() && !std::isnan(number)) return graph_.Real(number);
  if (std::floor(number) == number && std::abs(number) <= 0x1p53) {
    return graph_.Integer(static_cast<int64_t>(number));
  }
  return ErrorAt(source_.text, name,
                 Cat("the parameter ", name, " is ", number,
                     graph_.floating() ? "" : ", and this table takes whole numbers up to 2^53"));
}

absl::Status Scope::Assign(std::string_view name, const Term& term) {
  if (name == input_name()) {
    return ErrorAt(
        source_.text, name,
        Cat("a ", pushes() ? "push" : "pull", " reads ", name, " and assigns ", output_name()));
  }
  if (name == "inf" || source_.parameters.contains(std::string(name))) {
    return ErrorAt(source_.text, name, Cat(Quote(name), " is a constant, and cannot be assigned"));
  }
  const bool stored = name == output_name() || std::ranges::count(state_, name) > 0;
  if (stored && term.type != Type::kNumber) {
    return ErrorAt(source_.text, term.where,
                   Cat(name, " needs a number, and this is a condition; use select(it, 1, 0)"));
  }
  bound_[name] = term;
  return absl::OkStatus();
}

absl::StatusOr<Expression> Scope::Finish() const {
  for (const auto& [name, term] : bound_) {
    if (name != output_name() && !read_.contains(name)) {
      return ErrorAt(
          source_.text, name,
          Cat(Quote(name), " is assigned and never read; the result is ", output_name()));
    }
  }
  if (!assigned_.contains(output_name())) {
    return InvalidArgument("the expression never assigns ", output_name());
  }
  for (const auto& [name, number] : source_.parameters) {
    if (name == "row" || name == "value" || !read_.contains(name)) {
      return InvalidArgument("the expression was given ", Quote(name),
                             ", and has no such parameter");
    }
  }
  std::vector<ValueGraph::Value> state_outputs;
  state_outputs.reserve(state_.size());
  for (const std::string_view name : state_) state_outputs.push_back(bound_.at(name).value);
  RF_ASSIGN_OR_RETURN(const Bytecode program,
                      graph_.Lower(bound_.at(output_name()).value, state_outputs));
  return Expression{program, {state_.begin(), state_.end()}};
}

}  // namespace rowfleet
