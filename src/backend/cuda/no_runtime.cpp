#include "backend/cuda/device.h"
#include "base/error.h"

namespace assay::cuda {

bool is_built() { return false; }

const std::expected<DeviceInfo, std::string>& find_device() {
  static const std::expected<DeviceInfo, std::string> none =
      std::unexpected("this build has no CUDA kernels; build with ASSAY_CUDA=ON");
  return none;
}

std::unique_ptr<Device> open_device() { fail("{}", find_device().error()); }

std::size_t used_bytes() { return 0; }

}  // namespace assay::cuda
