#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace assay {

/// Typed access to an object in a JSON configuration file. A null value counts as absent; a value
/// of the wrong type is refused with the file, the key and the value.
/// T is bool, int, double, std::string, Config, std::vector<int> or std::vector<std::string>.
/// A single value is accepted where a list is expected.
class Config {
 public:
  static Config read(const std::filesystem::path& path);

  bool empty() const;
  bool has(std::string_view key) const;

  template <class T>
  std::optional<T> find(std::string_view key) const;

  /// Refuses an absent key.
  template <class T>
  T get(std::string_view key) const {
    std::optional<T> value = find<T>(key);
    if (!value) reject(key, "is missing");
    return *std::move(value);
  }

  /// Throws InputError("<file>: <path.to.key>: <reason>").
  [[noreturn]] void reject(std::string_view key, std::string_view reason) const;

 private:
  Config(std::shared_ptr<const Json> object, std::string location);

  template <class T>
  T convert(std::string_view key, const Json& value) const;

  std::shared_ptr<const Json> object_;
  std::string location_;
};

}  // namespace assay
