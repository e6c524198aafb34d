#include "checkpoint/layouts/values.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace assay {
namespace {

template <class Integer>
std::vector<std::int64_t> read_as(std::span<const std::byte> bytes) {
  std::vector<Integer> stored(bytes.size() / sizeof(Integer));
  std::memcpy(stored.data(), bytes.data(), bytes.size());
  return {stored.begin(), stored.end()};
}

}  // namespace

void refuse_damaged(const StoredTensor& tensor, std::string_view problem) {
  refuse("tensor '{}' {}: the checkpoint is damaged; fetch or export it again", tensor.name,
         problem);
}

void require_zeros(const StoredTensor& tensor) {
  if (std::ranges::all_of(tensor.bytes, [](std::byte byte) { return byte == std::byte{}; })) return;
  refuse_damaged(tensor, "is not zero, though the configuration has no place for it");
}

std::vector<float> positive_values(const StoredTensor& tensor) {
  std::vector<float> values(tensor.bytes.size() / unpacked_bytes(*tensor.element));
  widen(*tensor.element, tensor.bytes.data(), values);
  for (const float value : values) {
    if (value > 0 && std::isnormal(value)) continue;
    refuse_damaged(tensor, fmt::format("holds {}, where a positive scale belongs", value));
  }
  return values;
}

std::vector<std::int64_t> integer_values(const StoredTensor& tensor) {
  if (tensor.dtype == "I8") return read_as<std::int8_t>(tensor.bytes);
  return tensor.dtype == "I32" ? read_as<std::int32_t>(tensor.bytes)
                               : read_as<std::int64_t>(tensor.bytes);
}

}  // namespace assay
