#include "checkpoint/layouts/cache_scales.h"

#include <algorithm>
#include <array>

#include "checkpoint/layouts/values.h"

namespace assay {
namespace {

using Spellings = std::array<const char*, 6>;

// After the attention module's name. The last is one scale for both.
constexpr Spellings kKeys{".k_scale",          ".k_proj.k_scale",      ".attn.k_scale",
                          ".qkv_proj.k_scale", ".k_proj.output_scale", ".kv_scale"};
constexpr Spellings kValues{".v_scale",          ".v_proj.v_scale",      ".attn.v_scale",
                            ".qkv_proj.v_scale", ".v_proj.output_scale", ".kv_scale"};

const StoredTensor* find(const std::string& module, const Spellings& spellings,
                         const Ledger& ledger) {
  for (const char* spelling : spellings) {
    if (const StoredTensor* tensor = ledger.find(module + spelling)) return tensor;
  }
  return nullptr;
}

const StoredTensor* take(const std::string& module, const Spellings& spellings, std::size_t heads,
                         Ledger& ledger) {
  const StoredTensor* tensor = find(module, spellings, ledger);
  if (tensor == nullptr) return ledger.take(module + spellings.front(), Ledger::kFloats, {1});
  const bool single = std::ranges::all_of(tensor->shape, [](std::size_t n) { return n == 1; });
  return ledger.take(tensor->name, Ledger::kFloats, {single ? 1 : heads});
}

}  // namespace

StoredCacheScales::StoredCacheScales(const std::vector<std::string>& modules, std::size_t heads,
                                     Ledger& ledger)
    : heads_(heads) {
  const auto has_any = [&](const std::string& module) {
    return find(module, kKeys, ledger) != nullptr || find(module, kValues, ledger) != nullptr;
  };
  if (std::ranges::none_of(modules, has_any)) return;
  for (const std::string& module : modules) {
    layers_.push_back({take(module, kKeys, heads, ledger), take(module, kValues, heads, ledger)});
  }
}

void StoredCacheScales::pass_over(const std::vector<std::string>& modules, Ledger& ledger) {
  for (const std::string& module : modules) {
    for (const Spellings& spellings : {kKeys, kValues}) {
      if (const StoredTensor* tensor = find(module, spellings, ledger)) {
        ledger.note(tensor->name, "is not used: the configuration declares no quantized cache");
      }
    }
  }
}

std::vector<CacheScales> StoredCacheScales::read() const {
  const auto per_head = [&](const StoredTensor* tensor) {
    const std::vector<float> scales = positive_values(*tensor);
    return scales.size() == heads_ ? scales : std::vector(heads_, scales.front());
  };
  std::vector<CacheScales> scales;
  scales.reserve(layers_.size());
  for (const auto& [keys, values] : layers_) scales.push_back({per_head(keys), per_head(values)});
  return scales;
}

}  // namespace assay
