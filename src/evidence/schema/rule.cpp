#include "evidence/schema/rule.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/spelling.h"
#include "evidence/schema/pattern.h"

namespace assay::schema {
namespace {

constexpr std::string_view kDraft = "https://json-schema.org/draft/2020-12/schema";
constexpr std::string_view kTypes[] = {"null",   "boolean", "integer", "number",
                                       "string", "array",   "object"};

/// "a", "a or b", "a, b or c".
std::string either(std::vector<std::string> phrases) {
  constexpr std::size_t kMostShown = 12;
  if (phrases.size() > kMostShown) {
    phrases[kMostShown - 1] = fmt::format("one of {} more", phrases.size() - kMostShown + 1);
    phrases.resize(kMostShown);
  }
  if (phrases.size() < 2) return phrases.empty() ? "nothing" : phrases[0];
  return fmt::format("{} or {}", fmt::join(phrases.begin(), phrases.end() - 1, ", "),
                     phrases.back());
}

/// The bounds on values of one type, such as " of at least 0 and at most 1".
std::string describe_bounds(std::string_view type, const Rule& rule, const Field& source) {
  std::vector<std::string> bounds;
  if (type == "integer" || type == "number") {
    if (rule.minimum) bounds.push_back("at least " + describe(source["minimum"].json()));
    if (rule.exclusive_minimum) {
      bounds.push_back("more than " + describe(source["exclusiveMinimum"].json()));
    }
    if (rule.maximum) bounds.push_back("at most " + describe(source["maximum"].json()));
  } else if (type == "string") {
    if (rule.min_length > 0) bounds.push_back("at least " + count_of(rule.min_length, "character"));
    if (rule.pattern) bounds.push_back("the pattern " + describe(source["pattern"].json()));
  } else if (type == "array") {
    if (rule.min_items > 0) bounds.push_back("at least " + count_of(rule.min_items, "item"));
    if (rule.max_items) bounds.push_back("at most " + count_of(*rule.max_items, "item"));
  }
  return bounds.empty() ? "" : fmt::format(" of {}", fmt::join(bounds, " and "));
}

std::string describe_type(std::string_view type) {
  if (type == "null") return "null";
  if (type == "boolean") return "true or false";
  return fmt::format("{} {}", type == "number" || type == "string" ? "a" : "an", type);
}

std::string describe_expectation(const Rule& rule, const Field& source) {
  if (source.json().contains("const")) return describe(source["const"].json());
  std::vector<std::string> options;
  if (!rule.choices.empty()) {
    for (const Field& choice : source["enum"].items()) options.push_back(describe(choice.json()));
    return either(options);
  }
  for (const std::string& type : rule.types) {
    options.push_back(describe_type(type) + describe_bounds(type, rule, source));
  }
  if (!options.empty()) return either(options);

  for (const std::string_view type : {"number", "string", "array"}) {
    const std::string bounds = describe_bounds(type, rule, source);
    if (!bounds.empty()) options.push_back(describe_type(type) + bounds);
  }
  if (!options.empty()) return either(options);

  if (!rule.alternatives.empty()) return describe_alternatives(rule);
  return rule.referenced ? rule.referenced->expectation : "a value";
}

Number exact_number(const Field& field) {
  if (!field.json().is_number()) field.expected("a number");
  return field.json().get<Number>();
}

std::vector<Field> at_least_one(const Field& field) {
  if (!field.is_array() || field.json().empty()) field.expected("an array that is not empty");
  return field.one_or_many();
}

class Compiler {
 public:
  explicit Compiler(Json definition) : root_(std::move(definition), "schema") {}

  SharedRule compile_root() { return compile(root_); }

 private:
  SharedRule compile(const Field& source) {
    Rule rule;
    if (source.json().is_boolean()) {
      rule.allows_nothing = !source.flag();
      rule.expectation = rule.allows_nothing ? "nothing" : "a value";
    } else {
      if (!source.is_object()) source.expected("a schema");
      for (const auto& [keyword, value] : source.members()) {
        if (&source != &root_ || !is_header(keyword, value)) add(keyword, value, rule);
      }
      rule.expectation = describe_expectation(rule, source);
    }
    return std::make_shared<const Rule>(std::move(rule));
  }

  /// Below the root these would change the meaning of keywords and references.
  static bool is_header(std::string_view keyword, const Field& value) {
    if (keyword == "$schema" && value.text() != kDraft) value.unsupported(kDraft);
    return keyword == "$schema" || keyword == "$id";
  }

  void add(std::string_view keyword, const Field& value, Rule& rule) {
    if (keyword == "title" || keyword == "description" || keyword == "$comment") {
      value.text();
    } else if (keyword == "$defs") {
      for (const auto& [name, definition] : value.members()) compile(definition);
    } else if (keyword == "$ref") {
      rule.referenced = resolve(value);
    } else if (keyword == "oneOf") {
      for (const Field& option : at_least_one(value)) rule.alternatives.push_back(compile(option));
    } else if (keyword == "type") {
      for (const Field& type : value.is_text() ? std::vector{value} : at_least_one(value)) {
        if (std::ranges::count(kTypes, type.text()) == 0) {
          type.unsupported(fmt::to_string(fmt::join(kTypes, ", ")));
        }
        rule.types.push_back(type.text());
      }
    } else if (keyword == "const") {
      rule.choices.push_back({canonical_form(value.json())});
    } else if (keyword == "enum") {
      auto& forms = rule.choices.emplace_back();
      for (const Field& choice : value.items()) forms.insert(canonical_form(choice.json()));
    } else if (keyword == "minimum") {
      rule.minimum = exact_number(value);
    } else if (keyword == "exclusiveMinimum") {
      rule.exclusive_minimum = exact_number(value);
    } else if (keyword == "maximum") {
      rule.maximum = exact_number(value);
    } else if (keyword == "minLength") {
      rule.min_length = value.integer(0);
    } else if (keyword == "pattern") {
      rule.pattern = ecma_regex(value);
    } else if (keyword == "minItems") {
      rule.min_items = value.integer(0);
    } else if (keyword == "maxItems") {
      rule.max_items = value.integer(0);
    } else if (keyword == "uniqueItems") {
      rule.unique_items = value.flag();
    } else if (keyword == "items") {
      rule.items = compile(value);
    } else if (keyword == "required") {
      for (const Field& key : value.items()) rule.required.push_back(key.text());
    } else if (keyword == "properties") {
      for (const auto& [key, property] : value.members()) rule.properties[key] = compile(property);
    } else if (keyword == "additionalProperties") {
      rule.other_properties = compile(value);
    } else {
      value.reject("this keyword is not supported here");
    }
  }

  SharedRule resolve(const Field& reference) {
    const auto [entry, is_new] = resolved_.try_emplace(reference.text());
    if (is_new) entry->second = compile({target_of(reference), "schema " + reference.text()});
    // Without recursion, the schema bounds how often any one value is visited.
    if (!entry->second) reference.reject("a schema that refers to itself is not supported");
    return entry->second;
  }

  const Json& target_of(const Field& reference) const try {
    if (!reference.text().starts_with("#/")) reference.unsupported("references that start with #/");
    return root_.json().at(Json::json_pointer(reference.text().substr(1)));
  } catch (const Json::exception&) {
    reference.reject(fmt::format("there is nothing at {}", in_quotes(reference.text())));
  }

  Field root_;
  std::map<std::string, SharedRule> resolved_;  ///< Null while it is being compiled.
};

}  // namespace

std::string describe_alternatives(const Rule& rule) {
  std::vector<std::string> options;
  for (const SharedRule& alternative : rule.alternatives) {
    const std::string& option = alternative->expectation;
    if (std::ranges::count(options, option) == 0) options.push_back(option);
  }
  return either(options);
}

SharedRule compile(Json definition) { return Compiler(std::move(definition)).compile_root(); }

}  // namespace assay::schema
