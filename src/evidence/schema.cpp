#include "evidence/schema.h"

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/spelling.h"
#include "evidence/schema/rule.h"
#include "text/utf8.h"

namespace assay {
namespace schema {
namespace {

/// The way from the root to a value. It is spelled out only for a flaw.
struct Place {
  const Place* parent = nullptr;
  std::string_view key;

  Json::json_pointer pointer() const {
    return parent != nullptr ? parent->pointer() / std::string(key) : Json::json_pointer();
  }
};

bool has_type(const Json& value, std::string_view type) {
  const std::string_view actual = type_of(value);
  return actual == type || (actual == "integer" && type == "number");
}

bool is_within_bounds(const Rule& rule, const Json& value) {
  if (value.is_number()) {
    const auto number = value.get<Number>();
    return (!rule.minimum || number >= *rule.minimum) &&
           (!rule.exclusive_minimum || number > *rule.exclusive_minimum) &&
           (!rule.maximum || number <= *rule.maximum);
  }
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    if (count_characters(text) < rule.min_length) return false;
    return !rule.pattern || (valid_utf8_size(text) == text.size() && rule.pattern->find(text));
  }
  return !value.is_array() ||
         (value.size() >= rule.min_items && (!rule.max_items || value.size() <= *rule.max_items));
}

/// Judges the value itself, and not what it holds.
bool admits(const Rule& rule, const Json& value) {
  const auto is_of = [&](const std::string& type) { return has_type(value, type); };
  const auto is_among = [&](const auto& forms) { return forms.contains(canonical_form(value)); };
  return !rule.allows_nothing && (rule.types.empty() || std::ranges::any_of(rule.types, is_of)) &&
         std::ranges::all_of(rule.choices, is_among) && is_within_bounds(rule, value);
}

class Checker {
 public:
  /// Returns whether the value itself is sound. It gets one flaw at most, however many keywords
  /// it breaks: an empty hash is not both too short and of the wrong pattern.
  bool check(const Rule& rule, const Json& value, const Place& place) {
    bool sound = true;
    for (const Rule* part = &rule; part != nullptr; part = part->referenced.get()) {
      sound = sound && check_itself(*part, value, place) && check_alternatives(*part, value, place);
      if (value.is_object()) check_members(*part, value, place);
    }
    if (value.is_array()) check_items(rule, value, place);
    return sound;
  }

  Flaws flaws;

 private:
  bool reject(const Place& place, std::string message) {
    flaws.push_back({place.pointer().to_string(), std::move(message)});
    return false;
  }

  bool reject(const Place& place, std::string_view expected, const Json& value) {
    return reject(place, fmt::format("expected {}, got {}", expected, describe(value)));
  }

  bool check_itself(const Rule& rule, const Json& value, const Place& place) try {
    return admits(rule, value) || reject(place, rule.expectation, value);
  } catch (const InputError& pattern_gave_up) {
    return reject(place, pattern_gave_up.what());
  }

  /// If no alternative fits, the one that comes nearest says what is wrong inside the value.
  bool check_alternatives(const Rule& rule, const Json& value, const Place& place) {
    if (rule.alternatives.empty()) return true;
    std::vector<Flaws> attempts;
    for (const SharedRule& alternative : rule.alternatives) {
      Checker attempt;
      if (attempt.check(*alternative, value, place)) attempts.push_back(std::move(attempt.flaws));
    }
    if (attempts.empty()) return reject(place, describe_alternatives(rule), value);
    if (const auto fits = std::ranges::count(attempts, Flaws()); fits > 1) {
      return reject(place, fmt::format("expected a value of exactly one of the allowed forms, got "
                                       "{}, which is of {}",
                                       describe(value), fits));
    }
    std::ranges::move(*std::ranges::min_element(attempts, {}, &Flaws::size),
                      std::back_inserter(flaws));
    return true;
  }

  void check_members(const Rule& rule, const Json& object, const Place& place) {
    std::vector<std::string_view> unused;  // What an unknown key may be a misspelling of.
    for (const auto& [key, property] : rule.properties) {
      if (!object.contains(key)) unused.push_back(key);
    }
    for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
      const Rule* member = rule_for(rule, key);
      if (member == nullptr) continue;
      if (member->allows_nothing && !rule.properties.contains(key)) {
        const auto meant = nearest_names(key, unused);
        reject({&place, key}, "unknown key " + in_quotes(key) +
                                  (meant.empty() ? "; remove it" : did_you_mean(meant)));
      } else {
        check(*member, value, {&place, key});
      }
    }
    for (const std::string& key : rule.required) {
      if (object.contains(key)) continue;
      const Rule* member = rule_for(rule, key);
      reject({&place, key},
             "is missing" + (member != nullptr ? "; expected " + member->expectation : ""));
    }
  }

  static const Rule* rule_for(const Rule& rule, std::string_view key) {
    const auto named = rule.properties.find(key);
    return (named != rule.properties.end() ? named->second : rule.other_properties).get();
  }

  void check_items(const Rule& rule, const Json& array, const Place& place) {
    std::map<std::string, std::size_t> first_index;
    for (std::size_t i = 0; i < array.size(); ++i) {
      const std::string index = std::to_string(i);
      bool sound = true;
      bool unique = false;
      for (const Rule* part = &rule; part != nullptr; part = part->referenced.get()) {
        if (part->items && !check(*part->items, array[i], {&place, index})) sound = false;
        if (part->unique_items) unique = true;
      }
      if (!sound || !unique) continue;
      if (const auto [first, is_new] = first_index.emplace(canonical_form(array[i]), i); !is_new) {
        reject({&place, index}, fmt::format("expected distinct items, got {} again, as in item {}",
                                            describe(array[i]), first->second));
      }
    }
  }
};

}  // namespace
}  // namespace schema

Schema::Schema(Json definition) : root_(schema::compile(std::move(definition))) {}

Flaws Schema::check(const Json& document) const {
  schema::Checker checker;
  checker.check(*root_, document, {});
  return std::move(checker.flaws);
}

}  // namespace assay
