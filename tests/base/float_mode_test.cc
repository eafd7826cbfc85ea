#include "base/float_mode.h"

#include <limits>

#include "kernels/reduce.h"
#include "server/runtime/handler_registry.h"
#include "server/runtime/user_code.h"
#include "tests/support/embedded_fleet.h"
#include "tests/support/process.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace rowfleet {
namespace {

constexpr float kSubnormal = std::numeric_limits<float>::denorm_min();

// Gives this thread the mode of -ffast-math, and another rounding too.
class OddFloatMode {
 public:
  OddFloatMode() {
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | 0x8040);
#endif
  }
  ~OddFloatMode() { std::fesetenv(FE_DFL_ENV); }
};

bool HasDefaultFloatMode() {
  const volatile float one = 1;
  const volatile float tiny = kSubnormal;
  return one + 1e-30F == 1 && std::bit_cast<uint32_t>(tiny + tiny) == 2;
}

TEST(FloatMode, KernelsHaveTheDefaultOnEveryThreadAndTheCallerKeepsItsOwn) {
  constexpr size_t kElements = 1 << 20;
  const Floats addends(kElements, kSubnormal);
  Floats sums(kElements, kSubnormal);
  sums[0] = 1;
  auto* const out = reinterpret_cast<std::byte*>(sums.data());
  const std::array<const std::byte*, 2> inputs = {
      out, reinterpret_cast<const std::byte*>(addends.data())};
  {
    const OddFloatMode odd;
    ThreadPool pool(3);
    Reduce({ReduceOp::kSum, DType::kFloat32, kElements, inputs, {}, 1, out}, pool);
    AddWeighted(inputs[1], DType::kFloat32, kElements, 1, out);
    EXPECT_FALSE(HasDefaultFloatMode());
  }
  EXPECT_EQ(sums[0], 1);
  EXPECT_EQ(std::ranges::count(sums, 3 * kSubnormal), kElements - 1);
}

TEST(FloatMode, AnEmbeddedServerDoesNotTakeItsHosts) {
  std::optional<EmbeddedFleet> fleet;
  {
    const OddFloatMode odd;
    fleet.emplace([](ServerOptions& /*options*/) {});
  }
  const Client client = fleet->Connect();
  const Table table =
      Must(client.CreateTable({.name = "t", .shape = {2}, .push_handler = {"add"}}));
  ASSERT_OK(table.Push(IdList{0, 0, 1, 1}, Floats{1, 1e-30F, kSubnormal, kSubnormal}));
  EXPECT_THAT(Must(table.Pull<float>(Iota(2))), ElementsAre(1, 2 * kSubnormal));
}

TEST(FloatMode, APluginCannotChangeIt) {
  HandlerRegistry handlers;
  ASSERT_OK(handlers.Load(Built("../lib/fast_math_plugin.so")));
  EXPECT_TRUE(HasDefaultFloatMode());
  const HandlerFunction& handler = *Must(handlers.FindPush("round_upwards"));
  float row = 0;
  const Handler named;
  const HandlerCall call{"t", named.parameters, {}, {&row, DType::kFloat32, {1}}, {}};
  EXPECT_OK(CallUserCode("it", [&] { handler(call); }));
  EXPECT_TRUE(HasDefaultFloatMode());
  std::fesetenv(FE_DFL_ENV);  // The handler has also changed the x87's, which no kernel uses.
}

}  // namespace
}  // namespace rowfleet
