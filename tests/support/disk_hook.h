#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "server/checkpoint/disk_thread.h"

namespace rowfleet {

// While it lives, the servers in this process call `hook` before each step of a save on the disk,
// once a draft in `directory` has `file`. The server that writes that file has then taken its
// snapshot. Several threads may be in `hook` at once.
class DiskHook {
 public:
  DiskHook(const std::string& directory, const std::string& file, std::function<void()> hook) {
    DiskThread::SetHookForTest([directory, file, hook = std::move(hook)] {
      std::error_code ignored;
      for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
        if (entry.path().filename().string().starts_with(".draft-") &&
            std::filesystem::exists(entry.path() / file, ignored)) {
          return hook();
        }
      }
    });
  }

  ~DiskHook() { DiskThread::SetHookForTest(nullptr); }
  DiskHook(const DiskHook&) = delete;
  DiskHook& operator=(const DiskHook&) = delete;
};

}  // namespace rowfleet
