#pragma once

#include <cstddef>
#include <mutex>
#include <thread>

#include "quant/method.h"

namespace assay {

/// Follows this process's resident memory, in bytes, by looking every millisecond. The kernel's own
/// high-water mark would not do: sandboxes offer no way to reset it between models.
/// On a GPU it follows the device's memory instead.
class MemoryWatch {
 public:
  explicit MemoryWatch(Platform platform = Platform::kCpu);

  /// Returns what has been freed to the system, and then what is resident.
  std::size_t settle();

  /// The most since construction, which settles too.
  std::size_t peak();

 private:
  std::size_t look();

  Platform platform_;
  std::mutex mutex_;
  std::size_t peak_ = 0;
  std::jthread watcher_;
};

}  // namespace assay
