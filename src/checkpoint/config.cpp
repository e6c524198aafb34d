#include "checkpoint/config.h"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <type_traits>
#include <utility>

#include "base/error.h"

namespace assay {
namespace {

/// Python writes a whole number that came out of arithmetic as 4096.0.
bool is_int(const Json& value) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number == std::trunc(number) && std::abs(number) <= std::numeric_limits<int>::max();
}

template <class T>
constexpr bool kIsList = false;
template <class T>
constexpr bool kIsList<std::vector<T>> = true;

}  // namespace

Config::Config(std::shared_ptr<const Json> object, std::string location)
    : object_(std::move(object)), location_(std::move(location)) {}

Config Config::read(const std::filesystem::path& path) {
  auto root = std::make_shared<const Json>(read_json(path));
  if (!root->is_object()) {
    refuse("{}: expected a JSON object, found {:.60}", path.string(), root->dump());
  }
  return {std::move(root), path.string() + ": "};
}

bool Config::empty() const { return object_->empty(); }

bool Config::has(std::string_view key) const {
  const auto member = object_->find(key);
  return member != object_->end() && !member->is_null();
}

void Config::reject(std::string_view key, std::string_view reason) const {
  refuse("{}{}: {}", location_, key, reason);
}

template <class T>
T Config::convert(std::string_view key, const Json& value) const {
  const auto expect = [&](bool met, std::string_view wanted) {
    if (!met) reject(key, fmt::format("expected {}, found {:.60}", wanted, value.dump()));
  };
  if constexpr (kIsList<T>) {
    using Item = T::value_type;
    if (!value.is_array()) return T{convert<Item>(key, value)};
    T items;
    for (const Json& item : value) {
      items.push_back(convert<Item>(fmt::format("{}[{}]", key, items.size()), item));
    }
    return items;
  } else if constexpr (std::is_same_v<T, Config>) {
    expect(value.is_object(), "an object");
    return Config({object_, &value}, fmt::format("{}{}.", location_, key));
  } else {
    if (std::is_same_v<T, bool>) expect(value.is_boolean(), "true or false");
    if (std::is_same_v<T, int>) expect(is_int(value), "a 32-bit integer");
    if (std::is_same_v<T, double>) expect(value.is_number(), "a number");
    if (std::is_same_v<T, std::string>) expect(value.is_string(), "a string");
    return value.get<T>();
  }
}

template <class T>
std::optional<T> Config::find(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  return convert<T>(key, *object_->find(key));
}

template std::optional<bool> Config::find(std::string_view) const;
template std::optional<int> Config::find(std::string_view) const;
template std::optional<double> Config::find(std::string_view) const;
template std::optional<std::string> Config::find(std::string_view) const;
template std::optional<Config> Config::find(std::string_view) const;
template std::optional<std::vector<int>> Config::find(std::string_view) const;
template std::optional<std::vector<std::string>> Config::find(std::string_view) const;

}  // namespace assay
