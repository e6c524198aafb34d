#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <vector>

namespace assay {

inline constexpr std::size_t kCacheLine = 64;

template <class T>
struct CacheLineAllocator {
  using value_type = T;
  CacheLineAllocator() = default;
  template <class U>
  explicit CacheLineAllocator(const CacheLineAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t{kCacheLine}));
  }
  void deallocate(T* data, std::size_t /*count*/) {
    ::operator delete(data, std::align_val_t{kCacheLine});
  }
  bool operator==(const CacheLineAllocator&) const = default;
};

template <class T>
using AlignedVector = std::vector<T, CacheLineAllocator<T>>;

/// At least `count` elements of a buffer that is reused and never shrinks.
template <class T>
T* scratch(AlignedVector<T>& buffer, std::size_t count) {
  if (buffer.size() < count) buffer.resize(count);
  return buffer.data();
}

/// Zeroed memory on huge pages, which is paid for as it is written and freed all at once.
/// Consecutive allocations are adjacent, so a prefetch that runs off one reaches the next.
class Arena {
 public:
  std::byte* allocate(std::size_t bytes);

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* address) const;
  };
  std::vector<std::unique_ptr<std::byte, Unmap>> regions_;
  std::byte* next_ = nullptr;
  std::size_t left_ = 0;
};

}  // namespace assay
