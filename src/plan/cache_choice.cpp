#include "plan/cache_choice.h"

#include <fmt/ranges.h>

#include <array>
#include <ranges>

#include "base/spelling.h"

namespace assay {
namespace {

struct CacheType {
  std::string_view name;
  std::optional<Element> element;
};

constexpr std::array<CacheType, 3> kTypes{
    {{"None", {}}, {"int8kv", Element::kInt8}, {"int4kv", Element::kInt4}}};

std::optional<Element> parse_type(std::string_view name) {
  std::vector<std::string_view> names;
  for (const CacheType& type : kTypes) {
    if (same_letters(name, type.name)) return type.element;
    names.push_back(type.name);
  }
  if (same_letters(name, "fp8kv_sph") || same_letters(name, "fp8kv_spt")) {
    refuse(
        "{} needs scales from calibration, which assay does not do; choose from {}, or leave the "
        "flag out for a checkpoint that stores FP8 cache scales",
        in_quotes(name), CacheChoice::type_names());
  }
  if (same_letters(name, "fp8kv_dsa")) {
    refuse("{} is for sparse attention, which no family here has; choose from {}", in_quotes(name),
           CacheChoice::type_names());
  }
  refuse("unknown cache type {}{} Valid names: {}", in_quotes(name),
         did_you_mean(nearest_names(name, names)), CacheChoice::type_names());
}

}  // namespace

std::string CacheChoice::type_names() {
  return fmt::to_string(fmt::join(kTypes | std::views::transform(&CacheType::name), ", "));
}

CacheChoice::CacheChoice(const ModelOptions& options, Findings& findings)
    : type_(options.llm_kv_type) {
  std::optional<Element> element;
  if (type_ && !findings.faults.attempt("--llm_kv_type", [&] { element = parse_type(*type_); })) {
    return;
  }
  const std::optional<int> group = options.llm_kv_quant_group_size;
  if (element) {
    format_ = CacheFormat{*element, static_cast<std::size_t>(group.value_or(kDefaultGroup))};
  } else if (group == kDefaultGroup) {  // Launch scripts spell out defaults.
    findings.note(
        "--llm_kv_quant_group_size: has no effect without --llm_kv_type int8kv or int4kv");
  } else if (group) {
    findings.faults.add(
        "--llm_kv_quant_group_size: {} would have no effect; add --llm_kv_type int8kv or int4kv, "
        "or leave it out",
        *group);
  }
}

std::optional<CacheFormat> CacheChoice::format(std::optional<CacheFormat> stored,
                                               Findings& findings) const {
  if (!type_) return stored;
  if (stored) {
    findings.note("--llm_kv_type: with {}, the checkpoint's scales for an {} cache are unused",
                  *type_, name_of(stored->element));
  }
  return format_;
}

}  // namespace assay
