#include "measure/memory_watch.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>

#include "backend/platforms.h"
#include "base/error.h"

namespace assay {

MemoryWatch::MemoryWatch(Platform platform) : platform_(platform) {
  // Left to adapt, this lets threads' heaps keep tens of megabytes from one model to the next.
  mallopt(M_TRIM_THRESHOLD, 1 << 20);
  if (settle() == 0) {
    fail("cannot read how much memory is in use from {}",
         platform == Platform::kCuda ? "the GPU" : "/proc/self/statm");
  }
  watcher_ = std::jthread([this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); look())
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

std::size_t MemoryWatch::settle() {
  malloc_trim(0);
  return look();
}

std::size_t MemoryWatch::peak() {
  look();
  const std::scoped_lock lock(mutex_);
  return peak_;
}

std::size_t MemoryWatch::look() {
  const std::size_t bytes = used_bytes(platform_);
  const std::scoped_lock lock(mutex_);
  peak_ = std::max(peak_, bytes);
  return bytes;
}

}  // namespace assay
