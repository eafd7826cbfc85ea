// Input files for tests.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/text_file.h"
#include "tensor/files/npy.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {

inline std::string InSource(const std::string& path) { return ROWFLEET_SOURCE_DIR "/" + path; }

// Real data that the project may not hold, and a checkout may lack.
inline std::string SharedData(const std::string& path) {
  return InSource("../shared/data/" + path);
}

inline nlohmann::json LoadJson(const std::string& path) {
  return nlohmann::json::parse(Must(ReadFile(path)));
}

template <typename T>
std::string RawBytes(const std::vector<T>& elements) {
  const std::span bytes = std::as_bytes(std::span(elements));
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <typename T>
std::string Npy(const std::vector<T>& elements, const Shape& shape) {
  return NpyHeader(DTypeOf<T>(), shape) + RawBytes(elements);
}

inline std::string Safetensors(const std::string& header, const std::string& data) {
  return RawBytes<int64_t>({std::ssize(header)}) + header + data;
}

template <typename T>
std::vector<T> ReadRows(const StoredTensor& tensor, const IdList& ids) {
  std::vector<T> rows(ids.size() * tensor.row_bytes() / sizeof(T));
  EXPECT_OK(tensor.ReadRows(ids, reinterpret_cast<std::byte*>(rows.data())));
  return rows;
}

template <typename T>
std::vector<T> LoadNpy(const std::string& path) {
  const StoredTensor tensor = Must(FindTensors(path))[0];
  return ReadRows<T>(tensor, Iota(tensor.shape[0]));
}

// `text` with the first `from` in it, which there must be, replaced.
inline std::string With(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

// What `rowfleet` prints with these arguments and --json. If it fails, its message is the error.
inline absl::StatusOr<nlohmann::json> RunForJson(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), Built("rowfleet"));
  arguments.emplace_back("--json");
  Program program(arguments);
  const int code = program.Wait();
  if (code == 0) return nlohmann::json::parse(program.output());
  return code == 1 || code == 2 ? InvalidArgument(program.errors())
                                : Internal("it ended with ", code);
}

}  // namespace rowfleet

#define SKIP_WITHOUT_SHARED_DATA() \
  if (!std::filesystem::exists(SharedData("README.md"))) GTEST_SKIP() << "no ../shared/data"
