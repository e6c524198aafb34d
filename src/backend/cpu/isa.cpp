#include "backend/cpu/isa.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/error.h"
#include "base/spelling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/isa.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

std::int64_t own_target() { return HWY_TARGET; }
TileShape own_tile_shape() { return {kTileRows, kPanelWidth}; }
bool has_bfloat16_dot() { return HWY_NATIVE_DOT_BF16; }

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#if HWY_ARCH_X86
#include <cpuid.h>
#endif

namespace assay::cpu {
namespace {

HWY_EXPORT(own_target);
HWY_EXPORT(own_tile_shape);
HWY_EXPORT(has_bfloat16_dot);

struct Isa {
  std::string_view name;
  std::int64_t targets;   ///< Highway's. It prefers lower bits.
  bool avx_vnni = false;  ///< Highway has no target for this extension of AVX2.
};

constexpr std::int64_t kAvx2AndBetter = 2 * HWY_AVX2 - 1;
constexpr std::array<Isa, 5> kIsas{{
    {"avx512-bf16", HWY_AVX3_ZEN4},
    {"avx512-vnni", HWY_AVX3_DL},
    {"avx2-vnni", HWY_AVX2, true},
    {"avx2", HWY_AVX2},
    {"portable", ~kAvx2AndBetter},
}};

// Asked once, before any selection: asking also points Highway's dispatch back at the best target.
// Sapphire Rapids can run the Zen 4 target, which saves compiling the kernels again.
const std::int64_t kMachineTargets = [] {
  const std::int64_t targets = hwy::SupportedTargets();
  return (targets & HWY_AVX3_SPR) != 0 ? targets | HWY_AVX3_ZEN4 : targets;
}();

bool has_avx_vnni() {
#if HWY_ARCH_X86
  unsigned eax = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & bit_AVXVNNI) != 0;
#else
  return false;
#endif
}

bool is_available(const Isa& isa) {
  return (isa.targets & kMachineTargets) != 0 && (!isa.avx_vnni || has_avx_vnni());
}

const Isa* dispatch_to(const Isa* isa) {
  hwy::GetChosenTarget().Update(isa->targets & kMachineTargets);
  return isa;
}

const Isa* selection = dispatch_to(std::ranges::find_if(kIsas, is_available));

}  // namespace

std::vector<std::string_view> isa_names() {
  std::vector<std::string_view> names(kIsas.size());
  std::ranges::transform(kIsas, names.begin(), &Isa::name);
  return names;
}

std::vector<std::string_view> available_isas() {
  std::vector<std::string_view> names;
  for (const Isa& isa : kIsas) {
    if (is_available(isa)) names.push_back(isa.name);
  }
  return names;
}

void select_isa(std::string_view name) {
  const auto* isa =
      std::ranges::find_if(kIsas, [&](Isa it) { return same_letters(it.name, name); });
  if (isa == kIsas.end() || !is_available(*isa)) {
    refuse("'{}' is not an instruction set of this processor; choose from {}", name,
           fmt::join(available_isas(), ", "));
  }
  selection = dispatch_to(isa);
}

std::string_view selected_isa() {
  const std::int64_t target = HWY_DYNAMIC_DISPATCH(own_target)();
  const auto is_selected = [&](const Isa& isa) {
    return (isa.targets & target) != 0 && isa.avx_vnni == uses_avx_vnni();
  };
  return std::ranges::find_if(kIsas, is_selected)->name;
}

TileShape tile_shape() { return HWY_DYNAMIC_DISPATCH(own_tile_shape)(); }

bool uses_avx_vnni() { return selection->avx_vnni; }

bool sums_pairs_in_16_bits() {
  return HWY_DYNAMIC_DISPATCH(own_target)() == HWY_AVX2 && !uses_avx_vnni();
}

bool multiplies_bfloat16() { return HWY_DYNAMIC_DISPATCH(has_bfloat16_dot)(); }

}  // namespace assay::cpu
#endif
