#pragma once

#include <array>
#include <cstddef>
#include <expected>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace assay::cuda {

struct DeviceInfo {
  std::string name;
  int capability = 0;  ///< Such as 90.
  std::size_t memory_bytes = 0;
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most that a kernel may ask for.
  /// Whether the kernels are those for Hopper, with wide tiles and fp8 operands.
  bool warpgroups = false;
};

/// A kernel with all that it is launched with. It has no padding, so equal launches have equal
/// bytes.
struct Launch {
  const void* kernel = nullptr;
  std::array<unsigned, 3> grid{1, 1, 1};
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  unsigned prefers_l1 = 0;
  std::array<std::byte, 128> arguments{};
};

using Memory = std::unique_ptr<std::byte, void (*)(std::byte*)>;

/// One stream of work on a GPU: all that the backend needs of CUDA. Errors are thrown.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual const void* kernel(const std::string& name) = 0;

  /// Zeroed.
  virtual Memory allocate(std::size_t bytes) = 0;
  /// On the host, where kernels can reach it too.
  virtual Memory allocate_pinned(std::size_t bytes) = 0;
  /// In either direction. Waits for it, and so for all earlier work.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  virtual void launch(std::span<const Launch> launches) = 0;
  /// Returns what launches them all at once, as a graph.
  virtual std::function<void()> capture(std::span<const Launch> launches) = 0;
  virtual void wait() = 0;
};

// These four are in runtime.cpp, or in no_runtime.cpp for a build without CUDA.

bool is_built();

/// The first visible GPU, or why it cannot be used. Only this loads the driver.
const std::expected<DeviceInfo, std::string>& find_device();

/// Needs a device that was found.
std::unique_ptr<Device> open_device();

/// In use on that device, by any process. 0 if it has failed.
std::size_t used_bytes();

}  // namespace assay::cuda
