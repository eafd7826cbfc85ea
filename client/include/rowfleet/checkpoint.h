// See docs/checkpoints.md.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rowfleet {

struct SaveOptions {
  // Letters, digits, '.', '_' and '-'. With none it is the next of checkpoint-000001 and so on,
  // and only those are ever pruned.
  std::string name = {};
  // Your own, such as the step: up to 64 KiB of UTF-8.
  std::map<std::string, std::string> metadata = {};
};

struct Checkpoint {
  std::string name;
  int64_t number;  // Rises with each that is saved.
  std::chrono::system_clock::time_point saved;
  std::map<std::string, std::string> metadata;
  std::vector<std::string> tables;
  int partitions;  // Of the fleet that saved it.
  uint64_t bytes;
  bool automatic;  // A timer saved it, so its tables may be newer than its metadata.
};

}  // namespace rowfleet
