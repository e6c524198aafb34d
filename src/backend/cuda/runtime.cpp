// Device, on CUDA's runtime. That is linked statically, and loads the driver at its first call.

#include <cuda_runtime_api.h>

#include <map>
#include <vector>

#include "backend/cuda/device.h"
#include "base/error.h"

namespace assay::cuda {

/// The compiled files of kernels/, which the build embeds.
std::span<const unsigned char* const> kernel_images();

namespace {

/// The kernels' own shared variables take the rest.
constexpr int kStaticSharedBytes = 1024;

void check(cudaError_t status) {
  if (status != cudaSuccess) fail("CUDA: {}", cudaGetErrorString(status));
}

/// Null if this GPU's kernels do not include it.
const void* find_kernel(const std::string& name) {
  static const std::vector<cudaLibrary_t> libraries = [] {
    std::vector<cudaLibrary_t> all;
    for (const unsigned char* image : kernel_images()) {
      check(cudaLibraryLoadData(&all.emplace_back(), image, nullptr, nullptr, 0, nullptr, nullptr,
                                0));
    }
    return all;
  }();
  for (cudaLibrary_t library : libraries) {
    cudaKernel_t kernel = nullptr;
    const cudaError_t status = cudaLibraryGetKernel(&kernel, library, name.c_str());
    if (status == cudaErrorSymbolNotFound) continue;
    check(status);
    return kernel;
  }
  return nullptr;
}

std::expected<DeviceInfo, std::string> probe() {
  cudaDeviceProp device{};
  if (const cudaError_t status = cudaGetDeviceProperties(&device, 0); status != cudaSuccess) {
    return std::unexpected(
        fmt::format("found no GPU ({}); it needs NVIDIA's driver 580 or later, and a GPU that "
                    "CUDA_VISIBLE_DEVICES does not hide",
                    cudaGetErrorString(status)));
  }
  const int capability = 10 * device.major + device.minor;
  if (device.major != 8 && capability != 90) {
    return std::unexpected(fmt::format("{} is sm_{}, but the kernels are for sm_80 to sm_90",
                                       std::string(device.name), capability));
  }
  if (const cudaError_t status = cudaSetDevice(0); status != cudaSuccess) {
    return std::unexpected(
        fmt::format("cannot use {}: {}", std::string(device.name), cudaGetErrorString(status)));
  }
  return DeviceInfo{device.name,
                    capability,
                    device.totalGlobalMem,
                    device.multiProcessorCount,
                    static_cast<int>(device.sharedMemPerBlockOptin) - kStaticSharedBytes,
                    find_kernel("product_fp8_8") != nullptr};
}

class RuntimeDevice final : public Device {
 public:
  RuntimeDevice() { check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking)); }
  RuntimeDevice(const RuntimeDevice&) = delete;
  ~RuntimeDevice() override { cudaStreamDestroy(stream_); }

  const DeviceInfo& info() const override { return *find_device(); }

  const void* kernel(const std::string& name) override {
    if (kernels_.contains(name)) return kernels_[name];
    const void* known = find_kernel(name);
    if (!known) fail("CUDA: this build has no kernel {} for {}", name, info().name);
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, known));
    const auto spare = info().shared_bytes + kStaticSharedBytes - attributes.sharedSizeBytes;
    check(cudaFuncSetAttribute(known, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(spare)));
    return kernels_[name] = known;
  }

  Memory allocate(std::size_t bytes) override {
    void* address = nullptr;
    const cudaError_t status = cudaMalloc(&address, bytes);
    if (status == cudaErrorMemoryAllocation) {
      fail("{} is out of memory; stop other programs on it, or lower --mem_fraction", info().name);
    }
    check(status);
    Memory memory(static_cast<std::byte*>(address), [](std::byte* it) { cudaFree(it); });
    check(cudaMemsetAsync(address, 0, bytes, stream_));
    return memory;
  }

  Memory allocate_pinned(std::size_t bytes) override {
    void* address = nullptr;
    check(cudaMallocHost(&address, bytes));
    return {static_cast<std::byte*>(address), [](std::byte* it) { cudaFreeHost(it); }};
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_));
    wait();
  }

  void launch(std::span<const Launch> launches) override { check(try_launch(launches)); }

  std::function<void()> capture(std::span<const Launch> launches) override {
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed));
    const cudaError_t launched = try_launch(launches);
    cudaGraph_t graph = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(stream_, &graph);
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
    check(launched);
    check(ended);
    cudaGraphExec_t ready = nullptr;
    check(cudaGraphInstantiate(&ready, graph));
    return [this, own = std::shared_ptr<CUgraphExec_st>(ready, cudaGraphExecDestroy)] {
      check(cudaGraphLaunch(own.get(), stream_));
    };
  }

  void wait() override { check(cudaStreamSynchronize(stream_)); }

 private:
  cudaError_t try_launch(std::span<const Launch> launches) const {
    for (const Launch& launch : launches) {
      // Kernels can share a multiprocessor only if they divide its L1 cache alike.
      std::array<cudaLaunchAttribute, 2> attributes{};
      attributes[0].id = cudaLaunchAttributePreferredSharedMemoryCarveout;
      attributes[0].val.sharedMemCarveout =
          launch.prefers_l1 ? cudaSharedmemCarveoutMaxL1 : cudaSharedmemCarveoutMaxShared;
      attributes[1].id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attributes[1].val.programmaticStreamSerializationAllowed = 1;
      const cudaLaunchConfig_t config{{launch.grid[0], launch.grid[1], launch.grid[2]},
                                      launch.threads,
                                      launch.shared_bytes,
                                      stream_,
                                      attributes.data(),
                                      info().capability >= 90 ? 2U : 1U};
      void* arguments = const_cast<std::byte*>(launch.arguments.data());
      const cudaError_t status = cudaLaunchKernelExC(&config, launch.kernel, &arguments);
      if (status != cudaSuccess) return status;
    }
    return cudaSuccess;
  }

  cudaStream_t stream_ = nullptr;
  std::map<std::string, const void*> kernels_;
};

}  // namespace

bool is_built() { return true; }

const std::expected<DeviceInfo, std::string>& find_device() {
  static const std::expected<DeviceInfo, std::string> found = probe();
  return found;
}

std::unique_ptr<Device> open_device() {
  if (!find_device()) fail("{}", find_device().error());
  return std::make_unique<RuntimeDevice>();
}

std::size_t used_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  cudaMemGetInfo(&free, &total);  // If the device has failed, the work on it says so.
  return total - free;
}

}  // namespace assay::cuda
