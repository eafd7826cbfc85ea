#include "server/runtime/handler_registry.h"

#include <dlfcn.h>

#include <algorithm>
#include <cfenv>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/pull_rule.h"
#include "kernels/update_rule.h"
#include "server/runtime/user_code.h"

namespace rowfleet {
namespace {

using Functions = std::map<std::string, HandlerRegistry::Function>;

absl::Status Merge(const std::map<std::string, HandlerFunction>& more,
                   const std::vector<std::string>& built_in, Functions& known) {
  for (const auto& [name, function] : more) {
    RF_RETURN_IF_ERROR(CheckName("handler name", name));
    const std::string handler = Cat("the handler ", Quote(name));
    if (IsExpression(name)) {
      return InvalidArgument(handler,
                             " may have only letters, digits, '_', '.' and '-' in its name");
    }
    if (function == nullptr) return InvalidArgument(handler, " has no function");
    if (std::ranges::count(built_in, name) > 0) return AlreadyExists(handler, " is built in");
    if (!known.emplace(name, std::make_shared<HandlerFunction>(function)).second)
      return AlreadyExists(handler, " is given twice");
  }
  return absl::OkStatus();
}

absl::StatusOr<HandlerRegistry::Function> Find(const Functions& known,
                                               std::vector<std::string> names, std::string_view use,
                                               const std::string& name) {
  if (const auto found = known.find(name); found != known.end()) return found->second;
  for (const auto& [other, function] : known) names.push_back(other);
  return InvalidArgument("there is no ", use, " handler ", Quote(name), "; choose from ",
                         absl::StrJoin(names, ", "), ", or write an expression");
}

}  // namespace

absl::Status HandlerRegistry::Add(const CustomHandlers& handlers) {
  RF_RETURN_IF_ERROR(Merge(handlers.push, UpdateRule::BuiltInNames(), push_));
  return Merge(handlers.pull, PullRule::BuiltInNames(), pull_);
}

absl::Status HandlerRegistry::Load(const std::string& plugin_path) {
  // Without a slash, dlopen would search the system's folders.
  const std::string path = plugin_path.starts_with('/') ? plugin_path : "./" + plugin_path;
  // A library that was linked with -ffast-math changes this thread's floating-point mode as it
  // loads, and every thread started from here would inherit that.
  std::fenv_t own_mode;
  std::fegetenv(&own_mode);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  std::fesetenv(&own_mode);
  if (library == nullptr) return FailedPrecondition(dlerror());
  const auto version = reinterpret_cast<int (*)()>(dlsym(library, "rowfleet_plugin_version"));
  const auto fill =
      reinterpret_cast<void (*)(CustomHandlers&)>(dlsym(library, "rowfleet_plugin_register"));
  if (version == nullptr || fill == nullptr) return FailedPrecondition("it has no ROWFLEET_PLUGIN");
  if (version() != kPluginVersion) {
    return FailedPrecondition("it is for version ", version(), " of the plugin interface, and this",
                              " server has version ", kPluginVersion, "; build it again");
  }
  CustomHandlers handlers;
  RF_RETURN_IF_ERROR(CallUserCode("its ROWFLEET_PLUGIN", [&] { fill(handlers); }));
  return Add(handlers);
}

absl::StatusOr<HandlerRegistry::Function> HandlerRegistry::FindPush(const std::string& name) const {
  return Find(push_, UpdateRule::BuiltInNames(), "push", name);
}

absl::StatusOr<HandlerRegistry::Function> HandlerRegistry::FindPull(const std::string& name) const {
  return Find(pull_, PullRule::BuiltInNames(), "pull", name);
}

}  // namespace rowfleet
