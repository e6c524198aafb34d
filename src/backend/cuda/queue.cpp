#include "backend/cuda/queue.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "backend/cuda/arguments.h"
#include "base/arithmetic.h"

namespace assay::cuda {
namespace {

constexpr std::size_t kMostGraphs = 512;
constexpr std::size_t kLeastStagingBytes = 1 << 20;
/// A graph of fewer launches saves nothing.
constexpr std::size_t kLeastGraphLaunches = 8;

}  // namespace

Queue::Queue(std::unique_ptr<Device> device, bool graphs)
    : device_(std::move(device)), uses_graphs_(graphs), copy_kernel_(device_->kernel("copy")) {}

void Queue::copy(void* to, const void* from, std::size_t bytes) {
  constexpr unsigned kThreads = 256;
  const std::size_t pieces = bytes / 16;
  add({copy_kernel_, {static_cast<unsigned>(divide_up(pieces, kThreads)), 1, 1}, kThreads},
      CopyArguments{from, to, pieces});
}

// Few sizes make few graphs.
std::size_t Queue::upload_bytes(std::size_t bytes) {
  return std::bit_ceil(std::max<std::size_t>(bytes, 1024));
}

void Queue::upload(void* to, std::span<const std::byte> from) {
  const std::size_t bytes = upload_bytes(from.size());
  if (staged_bytes_ + bytes > staging_bytes_) finish();
  if (bytes > staging_bytes_) {
    staging_ = device_->allocate_pinned(std::max(8 * bytes, kLeastStagingBytes));
    staging_bytes_ = std::max(8 * bytes, kLeastStagingBytes);
  }
  std::byte* staged = staging_.get() + std::exchange(staged_bytes_, staged_bytes_ + bytes);
  std::ranges::copy(from, staged);
  copy(to, staged, bytes);
}

void Queue::submit() {
  const std::vector<Launch> launches = std::exchange(launches_, {});
  launches_.reserve(launches.size());
  try {
    run(launches);
  } catch (...) {
    ++failures_;
    throw;
  }
}

void Queue::run(std::span<const Launch> launches) {
  if (!uses_graphs_ || launches.size() < kLeastGraphLaunches) return device_->launch(launches);

  if (graphs_.size() >= kMostGraphs) graphs_.clear();
  const auto [graph, is_new] = graphs_.try_emplace(
      std::string(reinterpret_cast<const char*>(launches.data()), launches.size_bytes()));
  if (is_new) return device_->launch(launches);
  if (!graph->second) graph->second = device_->capture(launches);
  graph->second();
}

void Queue::finish() {
  submit();
  device_->wait();
  staged_bytes_ = 0;
}

Memory Queue::keep(std::span<const std::byte> bytes) {
  if (bytes.empty()) return {nullptr, nullptr};
  Memory memory = device_->allocate(bytes.size());
  device_->copy(memory.get(), bytes.data(), bytes.size());
  return memory;
}

void Scratch::grow(std::size_t bytes) {
  queue_.finish();  // Launches may still use the old memory.
  memory_.reset();
  bytes_ = 0;
  Device& device = queue_.device();
  const std::size_t wanted = std::bit_ceil(bytes);
  memory_ = place_ == Place::kPinned ? device.allocate_pinned(wanted) : device.allocate(wanted);
  bytes_ = wanted;
}

}  // namespace assay::cuda
