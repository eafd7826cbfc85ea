// The types of Client's checkpoint methods. See docs/checkpoints.md.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rowfleet {

struct SaveOptions {
  // May contain letters, digits, '.', '_' and '-'. If it is empty, the checkpoint gets the next
  // name of the form checkpoint-000001. Only checkpoints named that way are ever pruned.
  std::string name = {};
  // Your own data, such as the training step: up to 64 KiB of UTF-8.
  std::map<std::string, std::string> metadata = {};
  // Write only the rows that have changed since the last checkpoint, which this one then needs. The
  // fleet saves whole tables instead where it cannot tell, and when a chain has grown long.
  bool incremental = false;
  // Save as the fleet's timer would, with no name or metadata, so that "latest:manual" passes over
  // it. If the fleet has no tables, nothing is saved, and the result's name is empty.
  bool automatic = false;
};

struct Checkpoint {
  std::string name;
  int64_t number;  // Increases with each checkpoint that is saved.
  std::chrono::system_clock::time_point saved;
  std::map<std::string, std::string> metadata;
  std::vector<std::string> tables;
  int partitions;           // The number of partitions of the fleet that saved the checkpoint.
  uint64_t bytes;           // Without its parent's.
  bool automatic;           // True if the fleet saved it by itself. It then has no metadata.
  std::string parent = {};  // The checkpoint that an incremental one builds on, and else empty.
};

}  // namespace rowfleet
