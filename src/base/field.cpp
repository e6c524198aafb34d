#include "base/field.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/mapped_file.h"

namespace assay {
namespace {

std::string as_label(std::string_view name) {
  return name.empty() ? "" : fmt::format("{}: ", name);
}

/// A key may be huge, or hold a NUL, at which what() would end.
std::string step_to(std::string_view key) {
  return fmt::format(".{:.80}", key.substr(0, key.find('\0')));
}

/// Paths are searched for when something is wrong, so reading never pays for them.
std::optional<std::string> path_to(const Json& target, const Json& from) {
  if (&from == &target) return "";
  if (!from.is_structured()) return std::nullopt;
  for (auto child = from.begin(); child != from.end(); ++child) {
    if (const auto rest = path_to(target, *child)) {
      return (from.is_array() ? fmt::format("[{}]", child - from.begin()) : step_to(child.key())) +
             *rest;
    }
  }
  return std::nullopt;
}

}  // namespace

FieldError::FieldError(std::string_view source, std::string_view path, std::string_view problem)
    : InputError(fmt::format("{}{}{}", as_label(source), as_label(path), problem)),
      path_start_(as_label(source).size()),
      path_size_(path.size()) {}

struct Field::Document {
  Json root;
  std::string source;
};

Field::Field(Json root, std::string source)
    : document_(std::make_shared<const Document>(std::move(root), std::move(source))),
      found_(&document_->root) {}

Field Field::parse(std::string_view text, const std::string& source) {
  return {parse_json_object(text, source), source};
}

Field Field::read(const std::filesystem::path& path) {
  return parse(MappedFile(path).text(), path);
}

Field Field::read_if_present(const std::filesystem::path& path) {
  return is_present(path) ? read(path) : Field(nullptr, path);
}

const Json& Field::json() const {
  static const Json kNull;
  return missing_.empty() ? *found_ : kNull;
}

bool Field::is_null() const { return json().is_null(); }
bool Field::is_text() const { return json().is_string(); }
bool Field::is_array() const { return json().is_array(); }
bool Field::is_object() const { return json().is_object(); }

Field Field::at(const Json& value) const {
  Field child = *this;
  child.found_ = &value;
  return child;
}

Field Field::operator[](std::string_view key) const {
  if (!is_object() && !is_null()) expected("an object");
  if (const auto member = json().find(key); member != json().end()) return at(*member);
  Field absent = *this;
  absent.missing_ += step_to(key);
  return absent;
}

std::pair<const std::string&, Field> Field::member(std::size_t index) const {
  const auto& [key, value] = json().get_ref<const Json::object_t&>().data()[index];
  return {key, at(value)};
}

std::size_t Field::count_members() const {
  if (!is_object() && !is_null()) expected("an object");
  return json().size();
}

Field Field::item(std::size_t index) const { return at(json()[index]); }

std::size_t Field::count_items(std::size_t most) const {
  if (!is_array() && !is_null()) expected("an array");
  const std::size_t count = json().size();
  if (count > most) reject(fmt::format("has {} elements; the limit is {}", count, most));
  return count;
}

std::vector<Field> Field::one_or_many() const {
  if (!is_array() && !is_null()) return {*this};
  std::vector<Field> all;
  std::ranges::copy(items(), std::back_inserter(all));
  return all;
}

bool Field::flag() const {
  if (!json().is_boolean()) expected("true or false");
  return json().get<bool>();
}

double Field::number() const {
  if (!json().is_number()) expected("a number");
  return json().get<double>();
}

const std::string& Field::text() const {
  if (!is_text()) expected("a string");
  return json().get_ref<const std::string&>();
}

const std::string& Field::nonempty_text() const {
  if (text().empty()) expected("a string that is not empty");
  return text();
}

int Field::integer(int least, int most) const {
  // Python writes a whole number that came out of arithmetic as 4096.0.
  const double value = json().is_number() ? number() : std::nan("");
  if (value != std::floor(value) || value < least || value > most) {
    expected(fmt::format("an integer from {} to {}", least, most));
  }
  return static_cast<int>(value);
}

void Field::reject(std::string_view problem) const {
  const std::string path = path_to(*found_, document_->root).value() + missing_;
  throw FieldError(document_->source, path.substr(path.starts_with('.') ? 1 : 0), problem);
}

void Field::expected(std::string_view kind) const {
  if (!missing_.empty()) reject(fmt::format("is missing; expected {}", kind));
  if (json().is_structured())
    reject(fmt::format("expected {}, got an {}", kind, json().type_name()));
  reject(fmt::format("expected {}, got {:.80}", kind, json().dump()));
}

void Field::unsupported(std::string_view supported) const {
  reject(fmt::format("{:.80} is not supported; assay supports {}", json().dump(), supported));
}

}  // namespace assay
