#include "server/fields.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

namespace assay {
namespace {

bool is_neutral(const Json& value, const Unsupported& parameter) {
  if (value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty()) return true;
  return std::ranges::any_of(parameter.neutral,
                             [&](auto neutral) { return value == parse_json(neutral, neutral); });
}

}  // namespace

Fields::Fields(Field object) : object_(std::move(object)) {
  if (!object_.is_object()) object_.expected("an object");
}

std::optional<Field> Fields::find(std::string_view key) {
  known_.push_back(key);
  Field member = object_[key];
  if (member.is_null()) return std::nullopt;
  return member;
}

Field Fields::require(std::string_view key) {
  std::optional<Field> member = find(key);
  if (!member) object_[key].reject("is required");
  return *std::move(member);
}

void Fields::read(std::string_view key, bool& value) {
  if (const auto field = find(key)) value = field->flag();
}

void Fields::read(std::string_view key, float& value) {
  const auto field = find(key);
  if (!field) return;
  if (std::abs(field->number()) > std::numeric_limits<float>::max()) {
    field->expected("a smaller number");
  }
  value = static_cast<float>(field->number());
}

void Fields::ignore(std::initializer_list<std::string_view> keys) {
  known_.insert(known_.end(), keys);
}

void Fields::refuse_rest(std::span<const Unsupported> unsupported) const {
  for (const auto& [key, field] : object_.members()) {
    if (field.is_null() || std::ranges::find(known_, key) != known_.end()) continue;
    const auto entry = std::ranges::find(unsupported, key, &Unsupported::key);
    if (entry == unsupported.end()) field.reject("is not a parameter of this route; remove it");
    if (is_neutral(field.json(), *entry)) continue;
    if (entry->neutral.empty()) field.reject("is not supported; remove it");
    field.reject(fmt::format("is not supported; remove it or set it to {}", entry->neutral[0]));
  }
}

}  // namespace assay
