// Takes the place of src/backend/cuda/runtime.cpp.

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>
#include <vector>

#include "base/error.h"
#include "emulator/threads.h"

namespace assay::cuda {
namespace {

/// Like a GPU, it has finished nothing until it is waited for.
class EmulatedDevice final : public Device {
 public:
  const DeviceInfo& info() const override { return *find_device(); }

  const void* kernel(const std::string& name) override {
    if (!emulator::find_kernel(name)) fail("there is no kernel {}", name);
    return emulator::find_kernel(name);
  }

  Memory allocate(std::size_t bytes) override { return emulator::guarded_memory(bytes); }
  Memory allocate_pinned(std::size_t bytes) override { return allocate(bytes); }

  void copy(void* to, const void* from, std::size_t bytes) override {
    wait();
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }

  void launch(std::span<const Launch> launches) override { pending_.append_range(launches); }

  std::function<void()> capture(std::span<const Launch> launches) override {
    return [this, own = std::vector(std::from_range, launches)] { launch(own); };
  }

  void wait() override { std::ranges::for_each(std::exchange(pending_, {}), emulator::run); }

 private:
  std::vector<Launch> pending_;
};

}  // namespace

bool is_built() { return true; }

const std::expected<DeviceInfo, std::string>& find_device() {
  static const bool hopper = emulator::find_kernel("product_fp8_8") != nullptr;
  // With few multiprocessors, small tests reach the paths of large batches.
  static const std::expected<DeviceInfo, std::string> device =
      DeviceInfo{"the emulator", hopper ? 90 : 80, 8UZ << 30, 4, (hopper ? 226 : 98) << 10, hopper};
  return device;
}

std::unique_ptr<Device> open_device() { return std::make_unique<EmulatedDevice>(); }

std::size_t used_bytes() { fail("the emulator does not count its memory"); }

}  // namespace assay::cuda
