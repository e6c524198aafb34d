#include "text/tokenizer/field.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/mapped_file.h"

namespace assay::tokenizing {

Field::Field(std::shared_ptr<const Json> value, std::string source, std::string path)
    : value_(std::move(value)), source_(std::move(source)), path_(std::move(path)) {}

Field Field::parse(std::string_view text, std::string source) {
  auto root = std::make_shared<const Json>(parse_json(text, source));
  return {std::move(root), std::move(source), ""};
}

Field Field::read_if_present(const std::filesystem::path& path) {
  return {std::make_shared<const Json>(is_present(path) ? read_json(path) : Json()), path.string(),
          ""};
}

Field Field::member(std::string_view key, const Json& value) const {
  return {{value_, &value}, source_, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

Field Field::operator[](std::string_view key) const {
  static const Json kNull;
  expect(is_object() || is_null(), "an object");
  const auto found = value_->find(key);
  return member(key, found == value_->end() ? kNull : *found);
}

std::vector<Field> Field::items() const {
  expect(value_->is_array() || is_null(), "a list");
  std::vector<Field> fields;
  for (const Json& item : *value_) {
    fields.push_back({{value_, &item}, source_, fmt::format("{}[{}]", path_, fields.size())});
  }
  return fields;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  expect(is_object() || is_null(), "an object");
  std::vector<std::pair<std::string, Field>> fields;
  for (const auto& [key, value] : value_->items()) fields.emplace_back(key, member(key, value));
  return fields;
}

std::vector<Field> Field::steps(std::string_view key) const {
  constexpr std::size_t kMaxSteps = 32;
  if (is_null()) return {};
  if ((*this)["type"].text() != "Sequence") return {*this};
  std::vector<Field> fields;
  for (const Field& item : (*this)[key].items()) {
    std::ranges::move(item.steps(key), std::back_inserter(fields));
    if (fields.size() > kMaxSteps) reject(fmt::format("has more than {} steps", kMaxSteps));
  }
  return fields;
}

bool Field::is_null() const { return value_->is_null(); }
bool Field::is_text() const { return value_->is_string(); }
bool Field::is_object() const { return value_->is_object(); }

const std::string& Field::text() const {
  expect(is_text(), "a string");
  return value_->get_ref<const std::string&>();
}

const std::string& Field::nonempty_text() const {
  expect(!text().empty(), "a string that is not empty");
  return text();
}

std::string Field::text_or(std::string_view otherwise) const {
  return is_null() ? std::string(otherwise) : text();
}

bool Field::flag_or(bool otherwise) const {
  if (is_null()) return otherwise;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

double Field::number_or(double otherwise) const {
  if (is_null()) return otherwise;
  expect(value_->is_number(), "a number");
  return value_->get<double>();
}

int Field::count() const {
  expect(value_->is_number_unsigned() && value_->get<double>() <= std::numeric_limits<int>::max(),
         "a whole number from 0 to 2^31 - 1");
  return value_->get<int>();
}

void Field::reject(std::string_view reason) const {
  refuse("{}: {}{}{}", source_, path_, path_.empty() ? "" : ": ", reason);
}

void Field::unsupported(std::string_view supported) const {
  reject(fmt::format("{:.80} is not supported; assay supports {}", value_->dump(), supported));
}

void Field::expect(bool holds, std::string_view kind) const {
  if (holds) return;
  reject(fmt::format("expected {}, found {:.80}", kind, is_null() ? "nothing" : value_->dump()));
}

}  // namespace assay::tokenizing
