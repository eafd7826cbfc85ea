#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/expression/compile.h"
#include "kernels/optimizers.h"
#include "rowfleet/dtype.h"
#include "rowfleet/handler.h"
#include "rowfleet/tensor.h"

namespace rowfleet {

// An array that a handler keeps beside the table, with as many rows. It starts at zero.
struct StateSpec {
  std::string name;
  DType dtype;
  Shape shape;
};

// No custom handler can have this name.
inline constexpr const char* kReadOnlyHandler = "read only";

// A push handler that has been checked against a dtype, with its defaults filled in.
struct UpdateRule {
  enum class Kind {
    kAssign,
    kAdd,
    kMin,
    kMax,
    kReadOnly,  // Servers refuse every write, so no kernel runs it.
    kExpression,
    kCustom,  // Any other name. Only a server knows whether it exists, and no kernel runs it.
    kSgd,     // The optimizers come last.
    kAdagrad,
    kRowwiseAdagrad,
    kAdam,
    kAdamW,
  };

  static absl::StatusOr<UpdateRule> From(const Handler& handler, DType dtype);
  static std::vector<std::string> BuiltInNames();

  bool is_optimizer() const { return kind >= Kind::kSgd; }

  // Whether repeated ids are combined first, rather than applied in order.
  bool combines() const { return repeats != Repeats::kInOrder; }

  // The arrays with the table's shape come first, and then any with one number to a row.
  std::vector<StateSpec> State(DType table_dtype, const Shape& table_shape) const;

  Kind kind = Kind::kAssign;
  Repeats repeats = Repeats::kInOrder;  // Never kDefault.
  OptimizerParameters parameters = {};
  std::shared_ptr<const Expression> expression = nullptr;
};

// Calls `visit` with the std::type_identity of an optimizer's formula.
template <typename W, typename Visitor>
decltype(auto) VisitFormula(UpdateRule::Kind kind, const OptimizerParameters& parameters,
                            Visitor&& visit) {
  switch (kind) {
    case UpdateRule::Kind::kSgd:
      if (parameters.momentum == 0) return visit(std::type_identity<SgdFormula<W, false>>());
      return visit(std::type_identity<SgdFormula<W, true>>());
    case UpdateRule::Kind::kAdagrad:
      return visit(std::type_identity<AdagradFormula<W>>());
    case UpdateRule::Kind::kRowwiseAdagrad:
      return visit(std::type_identity<RowwiseAdagradFormula<W>>());
    default:  // Adam and AdamW differ only in their parameters.
      return visit(std::type_identity<AdamFormula<W>>());
  }
}

// Checks a custom handler as far as is possible without its code, which only the servers have.
absl::Status CheckCustomHandler(const Handler& handler);

}  // namespace rowfleet
