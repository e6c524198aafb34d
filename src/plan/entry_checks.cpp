#include "plan/entry_checks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/spelling.h"

namespace assay {
namespace {

std::vector<std::string_view> matrix_names(std::span<const WeightSpec> weights) {
  std::vector<std::string_view> names;
  for (const WeightSpec& weight : weights) {
    for (const std::string_view name : {std::string_view(weight.part), {weight.fused}}) {
      if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

std::string suggestion(std::string_view typed, std::span<const std::string_view> names) {
  // LightLLM's key on other families. The nearest name alone would leave the queries out.
  if (typed == "qkv_proj" && std::ranges::count(names, "kv_proj") > 0) {
    return "; write one entry for 'q_proj' and one for 'kv_proj'.";
  }
  if (typed.ends_with(".weight")) typed = typed.substr(0, typed.rfind('.'));
  return did_you_mean(nearest_names(typed.substr(typed.rfind('.') + 1), names));
}

void check_layers(const Entry& entry, std::size_t count, Faults& faults) {
  std::vector<std::size_t> past;
  for (const auto& [layer, where] : *entry.layers) {
    if (layer >= count) past.push_back(layer);
  }
  if (past.empty()) return;
  faults.add("{}: this model has no layer {}; choose from 0 to {}", entry.layers->at(past.front()),
             describe_layers(past), count - 1);
}

}  // namespace

void check_entries(const Recipe& recipe, std::span<const WeightSpec> weights, Faults& faults) {
  const std::vector<std::string_view> names = matrix_names(weights);
  const std::size_t layers = std::ranges::max(weights, {}, &WeightSpec::layer).layer.value() + 1;
  for (const Entry& entry : recipe.entries) {
    const auto named = std::ranges::find_if(weights, [&](auto& it) { return entry.names(it); });
    if (named == weights.end() && !entry.name.empty()) {
      faults.add("{}: this model has no matrix {}{} It has: {}", entry.name_where,
                 in_quotes(entry.name), suggestion(entry.name, names), fmt::join(names, ", "));
    }
    if (!entry.layers || entry.layers->empty()) continue;
    if (named != weights.end() && !named->layer) {
      faults.add("{}: '{}' is in no layer; remove layer_nums", entry.layers->begin()->second,
                 entry.name);
    } else {
      check_layers(entry, layers, faults);
    }
  }
}

void note_idle_entries(const Recipe& recipe, std::span<const WeightSpec> weights,
                       Findings& findings) {
  std::set<const Entry*> deciding;
  for (const WeightSpec& weight : weights) deciding.insert(recipe.entry_for(weight));
  for (const Entry& entry : recipe.entries) {
    if (deciding.contains(&entry)) continue;
    findings.note("{}: has no effect: {}", entry.where,
                  entry.layers && entry.layers->empty()
                      ? "an empty layer_nums means no layer; for all layers, leave the key out"
                      : fmt::format("later entries override all of its {}", in_quotes(entry.name)));
  }
}

void note_idle_fallback(const Recipe& recipe, std::span<const WeightSpec> weights,
                        Findings& findings) {
  const Method* method = recipe.fallback.method;
  if (!method || !method->layers) return;
  const auto takes_it = [&](const WeightSpec& weight) {
    return !weight.part.empty() && (weight.layer || method->vocabulary) &&
           !recipe.entry_for(weight);
  };
  if (std::ranges::any_of(weights, takes_it)) return;
  findings.note("{}: has no effect: entries override it everywhere", recipe.fallback.where);
}

void note_idle_entries(const Recipe& recipe, Findings& findings) {
  std::vector<WeightSpec> named;
  for (const Entry& entry : recipe.entries) {
    if (!entry.layers) {
      named.push_back({.part = entry.name});  // Stands for a layer that no entry lists.
      continue;
    }
    for (const auto& [layer, where] : *entry.layers) {
      named.push_back({.part = entry.name, .layer = layer});
    }
  }
  note_idle_entries(recipe, named, findings);
}

}  // namespace assay
