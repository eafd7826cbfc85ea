#include "kernels/update_rule.h"

#include <algorithm>
#include <limits>
#include <string_view>

#include "base/status.h"
#include "kernels/rows.h"

namespace rowfleet {
namespace {

using Kind = UpdateRule::Kind;
using Parameters = OptimizerParameters;

struct Parameter {
  std::string_view name;
  double Parameters::*field;
  double default_value;
  double lowest = 0;
  double limit = std::numeric_limits<float>::max();  // Not included.
};

struct BuiltIn {
  std::string_view name;
  Kind kind;
  std::vector<Parameter> parameters = {};
};

// The defaults are PyTorch's, but for SGD's learning rate, which is Adagrad's.
std::vector<BuiltIn> BuiltIns() {
  // With an eps of 0, a gradient of 0 would turn a fresh row into NaN.
  constexpr double kLeastEps = std::numeric_limits<float>::min();
  const std::vector<Parameter> adagrad = {{"lr", &Parameters::lr, 0.01},
                                          {"eps", &Parameters::eps, 1e-10, kLeastEps}};
  const auto adam = [&](Parameter weight_decay) -> std::vector<Parameter> {
    return {{"lr", &Parameters::lr, 0.001},
            {"beta1", &Parameters::beta1, 0.9, 0, 1},
            {"beta2", &Parameters::beta2, 0.999, 0, 1},
            {"eps", &Parameters::eps, 1e-8, kLeastEps},
            weight_decay};
  };
  const Parameter coupled{"weight_decay", &Parameters::weight_decay, 0};
  const Parameter decoupled{"weight_decay", &Parameters::decoupled_weight_decay, 0.01};
  return {{"assign", Kind::kAssign},
          {"add", Kind::kAdd},
          {"min", Kind::kMin},
          {"max", Kind::kMax},
          {kReadOnlyHandler, Kind::kReadOnly},
          {"sgd",
           Kind::kSgd,
           {{"lr", &Parameters::lr, 0.01}, {"momentum", &Parameters::momentum, 0, 0, 1}, coupled}},
          {"adagrad", Kind::kAdagrad, adagrad},
          {"rowwise_adagrad", Kind::kRowwiseAdagrad, adagrad},
          {"adam", Kind::kAdam, adam(coupled)},
          {"adamw", Kind::kAdamW, adam(decoupled)}};
}

std::string NamesOf(const std::vector<Parameter>& all) {
  std::string names;
  for (const Parameter& one : all) names += Cat(names.empty() ? "" : ", ", one.name);
  return names.empty() ? "no parameters" : names;
}

absl::StatusOr<Parameters> ReadParameters(const Handler& handler,
                                          const std::vector<Parameter>& known) {
  Parameters parameters;
  for (const Parameter& parameter : known) parameters.*parameter.field = parameter.default_value;
  for (const auto& [name, value] : handler.parameters) {
    const auto found = std::ranges::find(known, name, &Parameter::name);
    if (found == known.end()) {
      return InvalidArgument(handler.name, " was given ", Quote(name), ", and has ",
                             NamesOf(known));
    }
    if (!(value >= found->lowest && value < found->limit)) {
      return InvalidArgument(handler.name, "'s ", name, " is ", value, ", outside [", found->lowest,
                             ", ", found->limit, ")");
    }
    parameters.*found->field = value;
  }
  return parameters;
}

absl::StatusOr<UpdateRule> Identify(const Handler& handler, DType dtype) {
  UpdateRule rule;
  const std::vector<BuiltIn> built_ins = BuiltIns();
  if (const auto found = std::ranges::find(built_ins, handler.name, &BuiltIn::name);
      found != built_ins.end()) {
    rule.kind = found->kind;
    RF_ASSIGN_OR_RETURN(rule.parameters, ReadParameters(handler, found->parameters));
  } else if (IsExpression(handler.name)) {
    rule.kind = Kind::kExpression;
    RF_ASSIGN_OR_RETURN(Expression expression, Compile({handler.name, handler.parameters,
                                                        ExpressionSource::Use::kPush, dtype}));
    rule.expression = std::make_shared<const Expression>(std::move(expression));
  } else {
    rule.kind = Kind::kCustom;
    RF_RETURN_IF_ERROR(CheckCustomHandler(handler));
  }
  return rule;
}

absl::StatusOr<Repeats> SettleRepeats(const UpdateRule& rule, const Handler& handler, DType dtype) {
  const bool keeps_state = rule.expression != nullptr && !rule.expression->state.empty();
  const Repeats usual = rule.is_optimizer() || keeps_state ? Repeats::kSum : Repeats::kInOrder;
  if (handler.repeats == Repeats::kDefault || handler.repeats == usual) return usual;
  if (handler.repeats < Repeats::kDefault || handler.repeats > Repeats::kMean) {
    return InvalidArgument("there is no way number ", handler.repeats, " to combine repeats");
  }
  if (rule.kind < Kind::kExpression) {
    return InvalidArgument(handler.name, " applies repeated ids in order, and cannot combine them");
  }
  if (rule.is_optimizer() && handler.repeats == Repeats::kInOrder) {
    return InvalidArgument(handler.name, " takes the sum or the mean of repeated ids");
  }
  if (dtype == DType::kBool || (handler.repeats == Repeats::kMean && !IsFloating(dtype))) {
    return InvalidArgument("repeated ids of ", NameOf(dtype), " have no ",
                           handler.repeats == Repeats::kMean ? "mean" : "sum");
  }
  return handler.repeats;
}

}  // namespace

absl::Status CheckCustomHandler(const Handler& handler) {
  constexpr size_t kMaxParameters = 64;
  RF_RETURN_IF_ERROR(CheckName("handler name", handler.name));
  if (handler.parameters.size() > kMaxParameters) {
    return InvalidArgument(handler.name, " was given over ", kMaxParameters, " parameters");
  }
  for (const auto& [name, value] : handler.parameters) {
    RF_RETURN_IF_ERROR(CheckName("parameter name", name));
    if (std::isnan(value)) return InvalidArgument(handler.name, "'s ", name, " is nan");
  }
  return absl::OkStatus();
}

absl::StatusOr<UpdateRule> UpdateRule::From(const Handler& handler, DType dtype) {
  RF_ASSIGN_OR_RETURN(UpdateRule rule, Identify(handler, dtype));
  if (rule.is_optimizer() && !IsFloating(dtype)) {
    return InvalidArgument(handler.name, " needs a floating-point table, not ", NameOf(dtype));
  }
  RF_ASSIGN_OR_RETURN(rule.repeats, SettleRepeats(rule, handler, dtype));
  return rule;
}

std::vector<std::string> UpdateRule::BuiltInNames() {
  std::vector<std::string> names;
  for (const BuiltIn& built_in : BuiltIns()) names.emplace_back(built_in.name);
  return names;
}

std::vector<StateSpec> UpdateRule::State(DType table_dtype, const Shape& table_shape) const {
  const DType dtype = ExactDType(table_dtype);  // Squares of small gradients vanish in 16 bits.
  const Shape one_to_a_row = {table_shape[0]};
  switch (kind) {
    case Kind::kSgd:
      if (parameters.momentum == 0) return {};
      return {{"momentum", dtype, table_shape}};
    case Kind::kAdagrad:
      return {{"sum", dtype, table_shape}};
    case Kind::kRowwiseAdagrad:
      return {{"sum", dtype, one_to_a_row}};
    case Kind::kAdam:
    case Kind::kAdamW:
      return {{"m", dtype, table_shape}, {"v", dtype, table_shape}, {"step", dtype, one_to_a_row}};
    case Kind::kExpression: {
      std::vector<StateSpec> state;
      for (const std::string& name : expression->state) state.push_back({name, dtype, table_shape});
      return state;
    }
    default:
      return {};
  }
}

}  // namespace rowfleet
