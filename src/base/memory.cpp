#include "base/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace assay {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kRegion = std::size_t{256} << 20;

}  // namespace

std::byte* Arena::allocate(std::size_t bytes) {
  bytes = round_up(bytes, kCacheLine);
  if (bytes > left_) {
    left_ = round_up(std::max(bytes, kRegion), kHugePage);
    void* address = mmap(nullptr, left_, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED)
      fail("cannot reserve {} MiB of memory", std::exchange(left_, 0) >> 20);
    madvise(address, left_, MADV_HUGEPAGE);
    next_ = static_cast<std::byte*>(address);
    regions_.emplace_back(next_, Unmap{left_});
  }
  left_ -= bytes;
  return std::exchange(next_, next_ + bytes);
}

void Arena::Unmap::operator()(std::byte* address) const { munmap(address, bytes); }

}  // namespace assay
