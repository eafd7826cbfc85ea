#include <cmath>

#include "tests/kernels/conformance.h"

namespace rowfleet {
namespace {

// The textbook formulas for one row, in float64. It shares no code with the kernels.
struct ReferenceRow {
  explicit ReferenceRow(size_t width) : m(width), v(width) {}

  void Step(const Handler& handler, std::vector<double> gradient, std::span<double> row) {
    const auto get = [&](const char* name) { return handler.parameters.at(name); };
    const std::string& name = handler.name;
    ++steps;
    for (const double g : gradient) mean_squares += g * g / static_cast<double>(row.size());
    for (size_t i = 0; i < row.size(); ++i) {
      double& g = gradient[i];
      if (name == "sgd" || name == "adam") g += get("weight_decay") * row[i];
      if (name == "adamw") row[i] -= get("lr") * get("weight_decay") * row[i];
      if (name == "sgd") {
        m[i] = get("momentum") * m[i] + g;
        row[i] -= get("lr") * m[i];
      } else if (name.ends_with("adagrad")) {
        v[i] += g * g;
        row[i] -= get("lr") * g / (std::sqrt(name == "adagrad" ? v[i] : mean_squares) + get("eps"));
      } else {
        m[i] = get("beta1") * m[i] + (1 - get("beta1")) * g;
        v[i] = get("beta2") * v[i] + (1 - get("beta2")) * g * g;
        row[i] -= get("lr") * (m[i] / (1 - std::pow(get("beta1"), steps))) /
                  (std::sqrt(v[i] / (1 - std::pow(get("beta2"), steps))) + get("eps"));
      }
    }
  }

  std::vector<double> m;
  std::vector<double> v;
  double mean_squares = 0;
  int steps = 0;
};

// Each step starts the reference from the stored row, and may differ by one rounding to the dtype.
// The state is never copied over, so its errors add up over all steps.
void ExpectFollowsReference(Device& device, const Handler& handler, DType dtype, size_t width) {
  constexpr int64_t kRows = 6;
  const double tolerance = std::max(RoundingOf(dtype), dtype == DType::kFloat64 ? 1e-12 : 5e-5);
  std::mt19937_64 random(width);
  TestTable table(device, dtype, kRows, width, handler);
  std::vector<ReferenceRow> reference(kRows, ReferenceRow(width));
  for (int step = 0; step < 50; ++step) {
    const IdList ids = RandomIds(1 + random() % 12, kRows, random);
    const Doubles values = RandomNumbers(dtype, ids.size() * width, random);
    std::map<int64_t, Doubles> gradients;
    for (size_t i = 0; i < values.size(); ++i) {
      gradients.try_emplace(ids[i / width], width).first->second[i % width] += values[i];
    }
    Doubles expected = table.Numbers();
    for (auto& [id, gradient] : gradients) {
      const auto count = static_cast<double>(std::ranges::count(ids, id));
      for (double& sum : gradient) sum /= handler.repeats == Repeats::kMean ? count : 1;
      reference[id].Step(handler, gradient, std::span(expected).subspan(id * width, width));
    }
    table.Push(ids, values);
    ASSERT_TRUE(AreClose(table.Numbers(), expected, tolerance))
        << handler.name << " on " << NameOf(dtype) << " x " << width << ", step " << step;
  }
}

TEST_P(Conformance, OptimizersFollowAFloat64ReferenceOverManySteps) {
  const std::map<std::string, double> adagrad = {{"lr", 0.1}, {"eps", 1e-3}};
  const std::map<std::string, double> adam = {
      {"lr", 0.1}, {"beta1", 0.8}, {"beta2", 0.95}, {"eps", 1e-3}, {"weight_decay", 0.2}};
  for (Handler handler : {Handler{"sgd", {{"lr", 0.1}, {"momentum", 0}, {"weight_decay", 0.2}}},
                          Handler{"sgd", {{"lr", 0.1}, {"momentum", 0.7}, {"weight_decay", 0.2}}},
                          Handler{"adagrad", adagrad}, Handler{"rowwise_adagrad", adagrad},
                          Handler{"adam", adam}, Handler{"adamw", adam}}) {
    for (const size_t width : {1, 19, 24, kSanitized ? 69 : 261}) {
      handler.repeats = width == 19 ? Repeats::kMean : Repeats::kSum;
      for (const DType dtype : kFloatingDTypes)
        ExpectFollowsReference(*device_, handler, dtype, width);
    }
  }
}

TEST_P(Conformance, AdagradMatchesItsTestVector) {
  TestTable table(*device_, DType::kFloat32, 1, 1, {"adagrad", {{"lr", 0.1}}});
  for (const auto& [gradient, row] : {std::pair(2.0, -0.1), {4, -0.189443}, {1, -0.211265}}) {
    table.Push({0}, Doubles{gradient});
    EXPECT_NEAR(table.Numbers()[0], row, 1e-6);
  }
  EXPECT_THAT(table.Numbers(1), ElementsAre(21));
}

TEST_P(Conformance, AdamMatchesDglWithRepeatsAveraged) {
  TestTable table(*device_, DType::kFloat32, 1, 1, {"adam", {{"lr", 0.1}}, Repeats::kMean});
  table.Push({0, 0}, Doubles{1, 3});
  EXPECT_NEAR(table.Numbers()[0], -0.1, 1e-6);
  for (const auto& [gradient, row] : {std::pair(4.0, -0.196518), {1, -0.283275}}) {
    table.Push({0}, Doubles{gradient});
    EXPECT_NEAR(table.Numbers()[0], row, 1e-6);
  }
  EXPECT_NEAR(table.Numbers(1)[0], 0.622, 1e-6);
  EXPECT_NEAR(table.Numbers(2)[0], 0.020976, 1e-6);
  EXPECT_THAT(table.Numbers(3), ElementsAre(3));
}

TEST_P(Conformance, AdamTakesAnyStepCountThatAUserAssigns) {
  for (const double step : Doubles{-5, 0.5, 1e30, INFINITY, NAN}) {
    TestTable table(*device_, DType::kFloat32, 1, 1, {"adam"});
    table.Fill(Encode(DType::kFloat32, {step}), 3);
    table.Push({0}, Doubles{1});
    EXPECT_THAT(table.Numbers()[0], AllOf(::testing::Lt(0), ::testing::Gt(-0.01))) << step;
  }
}

}  // namespace
}  // namespace rowfleet
