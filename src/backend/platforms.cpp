#include "backend/platforms.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/isa.h"
#include "backend/cross_check.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/formats.h"
#include "base/machine.h"

namespace assay {
namespace {

using enum Platform;

cuda::DeviceInfo gpu() { return cuda::find_device().value_or(cuda::typical_hopper()); }

}  // namespace

bool has_kernels(Platform platform) {
  return platform == kCpu || (platform == kCuda && cuda::is_built());
}

std::optional<std::string> unavailable(Platform platform) {
  if (platform == kMusa) return "assay has no kernels for it";
  if (platform == kCuda && !cuda::find_device()) return cuda::find_device().error();
  return {};
}

Hardware hardware_of(Platform platform) {
  if (platform == kCpu) return {processor_name(), std::string(cpu::selected_isa())};
  return {gpu().name, fmt::format("sm_{}+{}", gpu().capability, cpu::selected_isa())};
}

std::size_t memory_bytes(Platform platform) {
  return platform == kCuda ? gpu().memory_bytes : available_memory();
}

std::size_t used_bytes(Platform platform) {
  return platform == kCuda ? cuda::used_bytes() : resident_memory();
}

std::size_t resident_bytes(Platform platform, const Format& format, std::size_t rows,
                           std::size_t columns) {
  return platform == kCuda ? cuda::packed_bytes(format, rows, columns, gpu())
                           : stored_bytes(format, rows, columns);
}

std::size_t cache_page_bytes(Platform platform, const AttentionShape& shape,
                             std::optional<CacheFormat> format) {
  return platform == kCuda ? cuda::cache_page_bytes(shape, format)
                           : cpu::cache_page_bytes(shape, format);
}

std::optional<std::string> objection(Platform platform, const Format& format, std::size_t columns) {
  return platform == kCuda ? cuda::objection(format, columns, gpu()) : std::nullopt;
}

std::optional<std::string> objection(Platform platform, const AttentionShape& shape,
                                     std::optional<CacheFormat> format) {
  return platform == kCuda ? cuda::objection(shape, format) : std::nullopt;
}

std::unique_ptr<Backend> make_backend(Platform platform, WorkerPool& pool, bool graphs) {
  if (platform == kCpu) return cpu::make_backend(pool);
  return cross_checked(cuda::make_backend(cuda::open_device(), pool, graphs), pool);
}

}  // namespace assay
