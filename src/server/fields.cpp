#include "server/fields.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

namespace assay {
namespace {

/// Short, however large the value.
std::string describe(const Json& value) {
  if (value.is_structured()) return fmt::format("an {}", value.type_name());
  return fmt::format("{:.40}", value.dump());
}

bool is_neutral(const Json& value, const Unsupported& parameter) {
  if (value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty()) return true;
  return std::ranges::any_of(parameter.neutral,
                             [&](auto neutral) { return value == parse_json(neutral, neutral); });
}

}  // namespace

bool Field::boolean() const {
  if (!json_->is_boolean()) expected("true or false");
  return json_->get<bool>();
}

const std::string& Field::string() const {
  if (!json_->is_string()) expected("a string");
  return json_->get_ref<const std::string&>();
}

float Field::number() const {
  if (!json_->is_number()) expected("a number");
  const auto value = json_->get<double>();
  if (std::abs(value) > std::numeric_limits<float>::max()) expected("a smaller number");
  return static_cast<float>(value);
}

int Field::integer(int least, int most) const {
  // 16.0 is an integer too, as in JSON Schema.
  const double value = json_->is_number() ? json_->get<double>() : std::nan("");
  if (value != std::floor(value) || value < least || value > most) {
    expected(fmt::format("an integer from {} to {}", least, most));
  }
  return static_cast<int>(value);
}

std::uint64_t Field::bits() const {
  constexpr double kLastExactInteger = 0x1p53;
  if (json_->is_number_integer()) return json_->get<std::uint64_t>();
  const double value = json_->is_number() ? json_->get<double>() : std::nan("");
  if (value != std::floor(value) || std::abs(value) > kLastExactInteger) {
    expected("an integer of at most 64 bits");
  }
  return static_cast<std::int64_t>(value);
}

void Field::reject(std::string_view problem) const {
  if (parent_ == nullptr) refuse("request body: {}", problem);
  throw ParameterError(path(), problem);
}

void Field::expected(std::string_view kind) const {
  reject(fmt::format("expected {}, got {}", kind, describe(*json_)));
}

std::size_t Field::array_size(std::size_t most) const {
  if (!json_->is_array()) expected("an array");
  if (json_->size() > most) {
    reject(fmt::format("has {} elements; send at most {}", json_->size(), most));
  }
  return json_->size();
}

Field Field::element(std::size_t index) const {
  Field child((*json_)[index], *this, {});
  child.index_ = index;
  return child;
}

std::string Field::path() const {
  if (parent_ == nullptr) return {};
  const std::string above = parent_->path();
  if (index_) return fmt::format("{}[{}]", above, *index_);
  // what() ends at the first NUL.
  return fmt::format("{}{}{:.80}", above, above.empty() ? "" : ".",
                     key_.substr(0, key_.find('\0')));
}

Fields::Fields(const Field& object) : object_(object) {
  if (!object.json().is_object()) object.expected("an object");
}

std::optional<Field> Fields::find(std::string_view key) {
  known_.push_back(key);
  const auto found = object_.json().find(key);
  if (found == object_.json().end() || found->is_null()) return std::nullopt;
  return Field(*found, object_, key);
}

Field Fields::require(std::string_view key) {
  const std::optional<Field> field = find(key);
  if (!field) Field(object_.json(), object_, key).reject("is required");
  return *field;
}

void Fields::read(std::string_view key, bool& value) {
  if (const auto field = find(key)) value = field->boolean();
}

void Fields::read(std::string_view key, float& value) {
  if (const auto field = find(key)) value = field->number();
}

void Fields::ignore(std::initializer_list<std::string_view> keys) {
  known_.insert(known_.end(), keys);
}

void Fields::refuse_rest(std::span<const Unsupported> unsupported) const {
  for (const auto& [key, value] : object_.json().get_ref<const Json::object_t&>()) {
    if (value.is_null() || std::ranges::find(known_, key) != known_.end()) continue;
    const Field field(value, object_, key);
    const auto entry = std::ranges::find(unsupported, key, &Unsupported::key);
    if (entry == unsupported.end()) field.reject("is not a parameter of this route; remove it");
    if (is_neutral(value, *entry)) continue;
    if (entry->neutral.empty()) field.reject("is not supported; remove it");
    field.reject(fmt::format("is not supported; remove it or set it to {}", entry->neutral[0]));
  }
}

}  // namespace assay
