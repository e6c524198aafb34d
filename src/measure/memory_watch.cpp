#include "measure/memory_watch.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#include "backend/cuda/device.h"
#include "base/error.h"

namespace assay {
namespace {

std::size_t resident_bytes() {
  std::size_t mapped_pages = 0;
  std::size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * getpagesize();
}

}  // namespace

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
  const std::size_t bytes = platform_ == Platform::kCuda ? cuda::used_bytes() : resident_bytes();
  const std::scoped_lock lock(mutex_);
  peak_ = std::max(peak_, bytes);
  return bytes;
}

}  // namespace assay
