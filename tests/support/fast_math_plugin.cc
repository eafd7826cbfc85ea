// A plugin that changes the floating-point mode as it loads, and again in its handler. It is linked
// with -ffast-math, which does the first with only some compilers.
#include <cfenv>

#include "rowfleet/plugin.h"

namespace {

[[maybe_unused]] const int rounds_upwards = std::fesetround(FE_UPWARD);

}  // namespace

ROWFLEET_PLUGIN(handlers) {
  handlers.push["round_upwards"] = [](const rowfleet::HandlerCall&) { std::fesetround(FE_UPWARD); };
}
