#pragma once

#include <iostream>
#include <nlohmann/json.hpp>

namespace rowfleet {

using Json = nlohmann::ordered_json;

inline void PrintJson(const Json& report) {
  std::cout << report.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

inline void PrintJsonLine(const Json& report) {
  std::cout << report.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace rowfleet
