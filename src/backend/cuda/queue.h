#pragma once

#include <cstring>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/cuda/device.h"

namespace assay::cuda {

/// Collects launches, and hands them to the device a list at a time. A list that comes again
/// becomes a graph. For that, what changes from step to step goes through upload(), not arguments.
class Queue {
 public:
  Queue(std::unique_ptr<Device> device, bool graphs);

  Device& device() { return *device_; }

  template <class Arguments>
  void add(Launch launch, const Arguments& arguments) {
    static_assert(sizeof arguments <= sizeof launch.arguments);
    std::memcpy(launch.arguments.data(), &arguments, sizeof arguments);
    launches_.push_back(launch);
  }

  /// In order with the launches. Both addresses and the size are multiples of 16.
  void copy(void* to, const void* from, std::size_t bytes);
  /// Likewise, from memory that may change at once. `to` has room for upload_bytes().
  void upload(void* to, std::span<const std::byte> from);
  static std::size_t upload_bytes(std::size_t bytes);

  void submit();
  /// How often submit() has failed, and so dropped launches and uploads.
  int failures() const { return failures_; }
  /// Submits, and waits.
  void finish();

  /// Copies values to memory of their own, which is null if there are none.
  Memory keep(std::span<const std::byte> bytes);

 private:
  void run(std::span<const Launch> launches);

  std::unique_ptr<Device> device_;
  bool uses_graphs_;
  const void* copy_kernel_;
  std::vector<Launch> launches_;
  /// By the bytes of their launches. Empty until a list's second turn.
  std::unordered_map<std::string, std::function<void()>> graphs_;
  Memory staging_{nullptr, nullptr};
  std::size_t staging_bytes_ = 0;
  std::size_t staged_bytes_ = 0;
  int failures_ = 0;
};

/// Memory that is reused and never shrinks. Its contents are lost when it grows.
class Scratch {
 public:
  enum class Place { kDevice, kPinned };

  explicit Scratch(Queue& queue, Place place = Place::kDevice) : queue_(queue), place_(place) {}

  template <class T = std::byte>
  T* reserve(std::size_t count) {
    if (count * sizeof(T) > bytes_) grow(count * sizeof(T));
    return reinterpret_cast<T*>(memory_.get());
  }

  /// Makes it hold `values` for the launches that follow.
  template <class T>
  const T* hold(std::span<const T> values) {
    std::byte* to = reserve(Queue::upload_bytes(values.size_bytes()));
    queue_.upload(to, std::as_bytes(values));
    return reinterpret_cast<const T*>(to);
  }

 private:
  void grow(std::size_t bytes);

  Queue& queue_;
  Place place_;
  Memory memory_{nullptr, nullptr};
  std::size_t bytes_ = 0;
};

/// Values that stay on the device.
template <class T>
class Constants {
 public:
  Constants(Queue& queue, std::span<const T> values) : memory_(queue.keep(std::as_bytes(values))) {}

  /// Null if there are none.
  const T* data() const { return reinterpret_cast<const T*>(memory_.get()); }

 private:
  Memory memory_;
};

}  // namespace assay::cuda
