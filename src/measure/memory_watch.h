#pragma once

#include <cstddef>
#include <mutex>
#include <thread>

namespace assay {

/// Follows this process's resident memory, in bytes, by looking every millisecond. The kernel's own
/// high-water mark would not do: sandboxes offer no way to reset it between models.
class MemoryWatch {
 public:
  MemoryWatch();

  /// Returns what has been freed to the system, and then what is resident.
  std::size_t settle();

  /// The most since construction, which settles too.
  std::size_t peak();

 private:
  std::size_t look();

  std::mutex mutex_;
  std::size_t peak_ = 0;
  std::jthread watcher_;
};

}  // namespace assay
