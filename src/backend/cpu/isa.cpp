#include "backend/cpu/isa.h"

#include <fmt/ranges.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/error.h"
#include "base/spelling.h"

namespace assay::cpu {
namespace {

struct Isa {
  std::string_view name;
  std::int64_t targets;  ///< Highway's. It prefers lower bits.
};

constexpr std::int64_t kAvx2AndBetter = 2 * HWY_AVX2 - 1;
constexpr std::array<Isa, 4> kIsas{{
    {"avx512-bf16", HWY_AVX3_SPR | HWY_AVX3_ZEN4},
    {"avx512-vnni", HWY_AVX3_DL},
    {"avx2", HWY_AVX2},
    {"portable", ~kAvx2AndBetter},
}};

std::int64_t machine_targets() {
  static const std::int64_t targets = hwy::SupportedTargets();  // Before any is disabled.
  return targets;
}

}  // namespace

std::vector<std::string_view> isa_names() {
  std::vector<std::string_view> names(kIsas.size());
  std::ranges::transform(kIsas, names.begin(), &Isa::name);
  return names;
}

std::vector<std::string_view> available_isas() {
  std::vector<std::string_view> names;
  for (const Isa& isa : kIsas) {
    if ((isa.targets & machine_targets()) != 0) names.push_back(isa.name);
  }
  return names;
}

void select_isa(std::string_view name) {
  const auto* isa =
      std::ranges::find_if(kIsas, [&](Isa it) { return same_letters(it.name, name); });
  if (isa == kIsas.end() || (isa->targets & machine_targets()) == 0) {
    refuse("'{}' is not an instruction set of this processor; choose from {}", name,
           fmt::join(available_isas(), ", "));
  }
  const std::int64_t best_target = isa->targets & -isa->targets;
  hwy::DisableTargets(best_target - 1);
}

std::string_view selected_isa() {
  const std::int64_t enabled = hwy::SupportedTargets();
  return std::ranges::find_if(kIsas, [&](Isa isa) { return (isa.targets & enabled) != 0; })->name;
}

}  // namespace assay::cpu
