#include "measure/sampler_options.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <vector>

#include "base/spelling.h"
#include "plan/yaml.h"

namespace assay {
namespace {

using yaml::Kind;
using yaml::Value;

// YAML 1.1 takes 1e-3 for a text, so the spelling decides and not the kind.
float real(const Value& value) {
  if (value.kind() == Kind::kInteger) return value.integer();
  const std::string_view text =
      std::string_view(value.text()).substr(value.text().starts_with('+'));
  float number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) value.expected("a number");
  return number;
}

template <class Whole>
Whole whole(const Value& value) {
  constexpr Whole kMost = std::numeric_limits<Whole>::max();
  if (value.kind() != Kind::kInteger || value.integer() < 0 || value.integer() > kMost) {
    value.expected(fmt::format("an integer from 0 to {}", kMost));
  }
  return static_cast<Whole>(value.integer());
}

template <auto Member, auto Read>
void set(const Value& value, Sampling& sampling) {
  sampling.*Member = Read(value);
}

void require_one(const Value& value, Sampling& /*sampling*/) {
  if (value.kind() != Kind::kInteger || value.integer() != 1) {
    value.expected("1, since a request has one sequence");
  }
}

void require_no_beams(const Value& value, Sampling& /*sampling*/) {
  const auto spelt = [&](const char* word) { return same_letters(value.text(), word); };
  if (!spelt("false") && !spelt("no") && !spelt("off")) {
    value.expected("false, since there is no beam search");
  }
}

struct Key {
  std::string_view name;
  void (*read)(const Value&, Sampling&);
  bool asks_for_sampling = false;
};

constexpr Key kKeys[] = {
    {"temperature", set<&Sampling::temperature, real>, true},
    {"top_k", set<&Sampling::top_k, whole<int>>, true},
    {"top_p", set<&Sampling::top_p, real>, true},
    {"min_p", set<&Sampling::min_p, real>, true},
    {"repetition_penalty", set<&Sampling::repetition_penalty, real>},
    {"presence_penalty", set<&Sampling::presence_penalty, real>},
    {"frequency_penalty", set<&Sampling::frequency_penalty, real>},
    {"seed", set<&Sampling::seed, whole<std::int64_t>>},
    {"n", require_one},
    {"best_of", require_one},
    {"use_beam_search", require_no_beams},
};

const Key& find_key(const Value& name) {
  const Key* key = std::ranges::find(kKeys, name.text(), &Key::name);
  if (key != std::end(kKeys)) return *key;
  std::vector<std::string_view> names;
  for (const Key& known : kKeys) names.push_back(known.name);
  refuse(
      "{}: the key {} is not offered{} Valid keys: {}. The dataset and --eos_id say where a reply "
      "ends",
      name.where(), in_quotes(name.text()), did_you_mean(nearest_names(name.text(), names)),
      fmt::join(names, ", "));
}

}  // namespace

Sampling read_sampler_options(const std::filesystem::path& path) {
  Faults faults;
  const Value file = yaml::read(path, "--sampler_options " + path.string(), faults);
  if (file.kind() != Kind::kMapping) file.expected("a mapping, such as 'temperature: 0.7'");
  Sampling sampling;
  bool sampled = false;
  for (const Value::Member& member : file.members()) {
    faults.attempt([&] {
      const Key& key = find_key(member.key);
      if (member.value.kind() == Kind::kNull) return;
      Sampling changed = sampling;
      key.read(member.value, changed);
      if (faults.attempt(member.value.where(), [&] { validate(changed); })) sampling = changed;
      sampled |= key.asks_for_sampling;
    });
  }
  faults.refuse_if_any();
  if (!sampled) sampling.temperature = 0;
  return sampling;
}

}  // namespace assay
