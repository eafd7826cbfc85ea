// A parser by recursive descent, with Python's precedences, which builds the graph as it reads.
#include "kernels/expression/compile.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "kernels/expression/scope.h"

namespace rowfleet {
namespace {

using Kind = Token::Kind;

enum Precedence { kNone, kOr, kAnd, kNot, kComparison, kSum, kProduct, kSign, kPower };

Precedence PrecedenceOf(std::string_view infix) {
  if (infix == "or") return kOr;
  if (infix == "and") return kAnd;
  if (infix == "+" || infix == "-") return kSum;
  if (infix == "*" || infix == "/") return kProduct;
  if (infix == "**") return kPower;
  return FindOperator(infix, 2) != nullptr ? kComparison : kNone;
}

bool IsName(const Token& token) {
  return token.kind == Kind::kName && token.text != "and" && token.text != "or" &&
         token.text != "not";
}

template <typename Number>
std::optional<Number> ParseWhole(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

class Parser {
 public:
  Parser(const ExpressionSource& source, std::span<const Token> tokens)
      : source_(source),
        next_(tokens.begin()),
        graph_(IsFloating(source.dtype)),
        scope_(source, tokens, graph_) {}

  absl::StatusOr<Expression> ParseAll() {
    while (true) {
      while (next_->kind == Kind::kSeparator) ++next_;
      if (next_->kind == Kind::kEnd) return scope_.Finish();
      RF_RETURN_IF_ERROR(ParseStatement());
      if (next_->kind != Kind::kSeparator && next_->kind != Kind::kEnd) {
        return Expected("an operator, or the statement's end");
      }
    }
  }

 private:
  absl::Status ParseStatement() {
    if (!IsName(*next_)) return Expected("a name to assign");
    const std::string_view name = next_++->text;
    if (!IsAssignment(*next_)) return Expected("\"=\"");
    const std::string_view assignment = next_++->text;
    RF_ASSIGN_OR_RETURN(Term term, ParseTerm(kOr));
    if (assignment != "=") {
      RF_ASSIGN_OR_RETURN(const Term old, scope_.Read(name));
      RF_ASSIGN_OR_RETURN(term,
                          Call(*FindOperator(assignment.substr(0, 1), 2), assignment, {old, term}));
    }
    return scope_.Assign(name, term);
  }

  // Parses a term, with all the operators that bind at least as tightly as `loosest`.
  absl::StatusOr<Term> ParseTerm(int loosest) {
    if (++nesting_ > ExpressionSource::kMaxNesting) {
      return Error(next_->text, "it is nested over ", ExpressionSource::kMaxNesting, " deep");
    }
    RF_ASSIGN_OR_RETURN(Term left, ParseOperand());
    while (PrecedenceOf(next_->text) >= loosest) {
      const std::string_view symbol = next_++->text;
      const Precedence precedence = PrecedenceOf(symbol);
      RF_ASSIGN_OR_RETURN(const Term right,
                          ParseTerm(precedence == kPower ? kSign : precedence + 1));
      const std::string_view start = left.where;
      RF_ASSIGN_OR_RETURN(left, Call(*FindOperator(symbol, 2), symbol, {left, right}));
      left.where = start;
    }
    --nesting_;
    return left;
  }

  absl::StatusOr<Term> ParseOperand() {
    const Token& token = *next_;
    const Function* prefix = FindOperator(token.text, 1);
    if (prefix == nullptr && token.kind != Kind::kNumber && !IsName(token) && token.text != "(") {
      return Expected("a number, a name or \"(\"");
    }
    ++next_;
    if (prefix != nullptr) {
      RF_ASSIGN_OR_RETURN(const Term operand, ParseTerm(token.text == "not" ? kNot : kSign));
      return Call(*prefix, token.text, {operand});
    }
    if (token.kind == Kind::kNumber) return ParseNumber(token.text);
    if (IsName(token)) return Take("(") ? ParseCall(token.text) : scope_.Read(token.text);
    RF_ASSIGN_OR_RETURN(const Term inner, ParseTerm(kOr));
    if (!Take(")")) return Expected("\")\"");
    return Term{inner.value, inner.type, token.text};
  }

  absl::StatusOr<Term> ParseNumber(std::string_view text) {
    const std::optional<double> real = ParseWhole<double>(text);
    if (!real) return Error(text, Quote(text), " is not a number that float64 can hold");
    if (graph_.floating()) return Term{graph_.Real(*real), Type::kNumber, text};
    const std::optional<int64_t> integer = ParseWhole<int64_t>(text);
    if (!integer) return Error(text, text, " is not an int64, and the table is ", dtype_name());
    return Term{graph_.Integer(*integer), Type::kNumber, text};
  }

  absl::StatusOr<Term> ParseCall(std::string_view name) {
    const Function* function = FindFunction(name);
    if (function == nullptr) {
      return Error(name, "there is no function ", Quote(name), "; choose from ", FunctionNames());
    }
    std::vector<Term> arguments;
    do {
      RF_ASSIGN_OR_RETURN(arguments.emplace_back(), ParseTerm(kOr));
    } while (Take(","));
    if (!Take(")")) return Expected("\",\" or \")\"");
    if (arguments.size() != function->arguments.size()) {
      return Error(name, name, " takes ", function->arguments.size(), " and was given ",
                   arguments.size(), " arguments");
    }
    return Call(*function, name, arguments);
  }

  absl::StatusOr<Term> Call(const Function& function, std::string_view where,
                            const std::vector<Term>& arguments) {
    std::vector<ValueGraph::Value> values;
    for (const Term& argument : arguments) {
      if (static_cast<char>(argument.type) != function.arguments[values.size()]) {
        return Error(argument.where, Quote(function.name),
                     argument.type == Type::kCondition
                         ? " needs a number, and this is a condition; use select(it, 1, 0)"
                         : " needs a condition, and this is a number; compare it");
      }
      values.push_back(argument.value);
    }
    const bool real_power = (function.name == "**" || function.name == "pow") &&
                            !IsSmallWholeExponent(graph_, values[1]);
    if ((function.needs_floating || real_power) && !graph_.floating()) {
      return Error(where, Quote(function.name), " needs a floating-point table, not ", dtype_name(),
                   real_power ? ", unless the exponent is a constant from 0 to 64" : "");
    }
    return Term{function.build(graph_, values), function.result, where};
  }

  bool Take(std::string_view symbol) {
    if (next_->text != symbol) return false;
    ++next_;
    return true;
  }

  template <typename... Parts>
  absl::Status Error(std::string_view where, const Parts&... what) const {
    return ErrorAt(source_.text, where, Cat(what...));
  }

  absl::Status Expected(std::string_view what) const {
    const bool ends = next_->kind == Kind::kEnd || next_->kind == Kind::kSeparator;
    return Error(next_->text, "expected ", what, ", and found ",
                 ends ? "the statement's end" : Quote(next_->text));
  }

  std::string_view dtype_name() const { return NameOf(source_.dtype); }

  const ExpressionSource& source_;
  std::span<const Token>::iterator next_;
  ValueGraph graph_;
  Scope scope_;
  int nesting_ = 0;
};

}  // namespace

bool IsExpression(std::string_view name) {
  return !std::ranges::all_of(
      name, [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-'; });
}

absl::StatusOr<Expression> Compile(const ExpressionSource& source) {
  if (source.text.size() > ExpressionSource::kMaxBytes) {
    return InvalidArgument("the expression has ", source.text.size(), " bytes, and may have ",
                           ExpressionSource::kMaxBytes);
  }
  if (source.dtype == DType::kBool) {
    return InvalidArgument("an expression needs a table of numbers, not bool");
  }
  RF_ASSIGN_OR_RETURN(const std::vector<Token> tokens, Tokenize(source.text));
  return Parser(source, tokens).ParseAll();
}

}  // namespace rowfleet
