#include "plan/recipe.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <span>
#include <utility>

#include "base/spelling.h"
#include "plan/yaml.h"

namespace assay {
namespace {

using yaml::Kind;
using yaml::Value;

constexpr std::array<std::string_view, 2> kFileKeys{"quant_type", "mix_bits"};
constexpr std::array<std::string_view, 3> kEntryKeys{"name", "quant_type", "layer_nums"};

/// A mapping whose keys are known.
class Mapping {
 public:
  Mapping(const Value& value, std::span<const std::string_view> keys, Faults& faults)
      : where_(value.where()) {
    if (value.kind() != Kind::kMapping) {
      value.expected(fmt::format("a mapping with the keys {}", fmt::join(keys, ", ")));
    }
    for (const auto& [key, member] : value.members()) {
      const std::string& name = key.text();
      if (std::ranges::count(keys, name) > 0) {
        members_.insert_or_assign(name, member);
      } else if (name == "layer_name" && std::ranges::count(keys, "name") > 0) {
        faults.add("{}: the key 'layer_name' is retired; write 'name'", key.where());
        members_.emplace("name", member);
      } else {
        faults.add("{}: unknown key {}{} Valid keys here: {}", key.where(), in_quotes(name),
                   did_you_mean(nearest_names(name, keys)), fmt::join(keys, ", "));
      }
    }
  }

  const Value* find(const std::string& key) const {
    const auto found = members_.find(key);
    return found == members_.end() ? nullptr : &found->second;
  }

  /// `what` describes the value, for refusals.
  const Value& text(const std::string& key, std::string_view what) const {
    const Value* value = find(key);
    if (!value) refuse("{}: the key '{}' is missing; add it, with {}", where_, key, what);
    if (value->kind() != Kind::kText || value->text().empty()) value->expected(what);
    return *value;
  }

 private:
  std::string where_;
  std::map<std::string, Value> members_;
};

class RecipeReader {
 public:
  RecipeReader(std::optional<Platform> platform, Findings& findings)
      : platform_(platform), findings_(findings), faults_(findings.faults) {}

  Choice choose(std::string_view name, std::string source, std::string where) const {
    Choice choice{nullptr, std::string(name), std::move(source), std::move(where)};
    faults_.attempt(choice.where, [&] { choice.method = &parse_method(name, platform_); });
    return choice;
  }

  Recipe read_file(const std::string& path, const std::string& flag) const {
    Recipe recipe;
    faults_.attempt([&] {
      const Mapping file(yaml::read(path, fmt::format("{} {}", flag, path), faults_), kFileKeys,
                         faults_);
      recipe.fallback = read_choice(file, flag);
      const Value* list = file.find("mix_bits");
      if (!list) return;
      if (list->kind() != Kind::kList) list->expected("a list of entries, each after a '-', or []");
      for (const Value& item : list->items()) {
        faults_.attempt([&] { recipe.entries.push_back(read_entry(item)); });
      }
    });
    return recipe;
  }

 private:
  Choice read_choice(const Mapping& mapping, const std::string& source) const {
    Choice choice;
    faults_.attempt([&] {
      const Value& name = mapping.text("quant_type", "a method's name, such as none");
      choice = choose(name.text(), source, name.where());
    });
    return choice;
  }

  Entry read_entry(const Value& item) const {
    const Mapping mapping(item, kEntryKeys, faults_);
    Entry entry{.where = item.where()};
    faults_.attempt([&] {
      const Value& name = mapping.text("name", "a matrix's name, such as down_proj");
      entry.name = name.text();
      entry.name_where = name.where();
    });
    entry.choice = read_choice(mapping, item.path());
    if (const Value* list = mapping.find("layer_nums")) {
      entry.layers.emplace();
      faults_.attempt([&] { read_layers(*list, *entry.layers); });
    }
    return entry;
  }

  void read_layers(const Value& list, std::map<std::size_t, std::string>& layers) const {
    if (list.kind() != Kind::kList) {
      list.expected("a list of layer numbers, such as [0, 1]; for all layers, leave the key out");
    }
    for (const Value& item : list.items()) {
      faults_.attempt([&] { layers.emplace(read_layer(item), item.where()); });
    }
  }

  std::size_t read_layer(const Value& item) const {
    if (item.kind() != Kind::kInteger || item.integer() < 0 || item.integer() > Field::kAny) {
      item.expected("a layer's number, counted from 0; list each one, without quotes or ranges");
    }
    const std::int64_t layer = item.integer();
    if (item.text() != std::to_string(layer)) {
      findings_.note("{}: YAML reads {} as {}", item.where(), item.text(), layer);
    }
    return layer;
  }

  std::optional<Platform> platform_;
  Findings& findings_;
  Faults& faults_;
};

}  // namespace

const Entry* Recipe::entry_for(const WeightSpec& matrix) const {
  for (const Entry& entry : std::views::reverse(entries)) {
    if (entry.covers(matrix)) return &entry;
  }
  return nullptr;
}

std::vector<const Choice*> Recipe::choices() const {
  std::vector<const Choice*> all{&fallback};
  for (const Entry& entry : entries) all.push_back(&entry.choice);
  std::erase_if(all, [](const Choice* choice) { return !choice->method; });
  return all;
}

Recipe read_recipe(const ModelOptions::Quantization& flags, std::string_view prefix,
                   std::optional<Platform> platform, Findings& findings) {
  const RecipeReader reader(platform, findings);
  const std::string type_flag = fmt::format("{}_type", prefix);
  const Choice typed = reader.choose(flags.type.value_or("none"), type_flag, type_flag);
  const Recipe recipe =
      flags.cfg ? reader.read_file(*flags.cfg, fmt::format("{}_cfg", prefix)) : Recipe{typed};

  const Choice& effective = recipe.fallback;
  if (flags.type && typed.method && effective.method && typed.method != effective.method) {
    findings.note("{}: {} replaces {} {}", effective.where, effective.name, type_flag, *flags.type);
  }
  for (const Choice* choice : recipe.choices()) {
    if (!platform || choice->method->runs_on(*platform)) continue;
    findings.faults.add("{}: '{}' is not offered on --hardware_platform {}; choose from {}",
                        choice->where, choice->name, name_of(*platform), method_names(platform));
  }
  return recipe;
}

std::string describe_layers(const std::vector<std::size_t>& layers) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, end = 1; first < layers.size(); first = end++) {
    while (end < layers.size() && layers[end] == layers[end - 1] + 1) ++end;
    runs.push_back(end - first == 1 ? std::to_string(layers[first])
                                    : fmt::format("{}-{}", layers[first], layers[end - 1]));
  }
  return fmt::to_string(fmt::join(runs, ","));
}

}  // namespace assay
