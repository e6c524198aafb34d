#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace assay {

/// A refusal that one parameter of a request is to blame for.
class ParameterError : public InputError {
 public:
  ParameterError(const std::string& parameter, std::string_view problem)
      : InputError(fmt::format("{}: {}", parameter, problem)), length_(parameter.size()) {}

  std::string_view parameter() const { return {what(), length_}; }

 private:
  std::size_t length_;
};

/// A value in a request, with the path that names it in a refusal, such as `messages[2].role`.
/// It refers to its parent, so the path costs nothing until something is wrong.
class Field {
 public:
  explicit Field(const Json& root) : json_(&root) {}
  Field(const Json& value, const Field& parent, std::string_view key)
      : json_(&value), parent_(&parent), key_(key) {}

  const Json& json() const { return *json_; }

  bool boolean() const;
  const std::string& string() const;
  float number() const;
  int integer(int least, int most) const;
  std::uint64_t bits() const;  ///< Any integer of 64 bits, signed or not.

  /// Calls `visit` with each element of an array of at most `most`.
  template <std::invocable<const Field&> Visit>
  void for_each(std::size_t most, Visit visit) const {
    const std::size_t size = array_size(most);
    for (std::size_t i = 0; i < size; ++i) visit(element(i));
  }

  [[noreturn]] void reject(std::string_view problem) const;
  [[noreturn]] void expected(std::string_view kind) const;

 private:
  std::size_t array_size(std::size_t most) const;
  Field element(std::size_t index) const;
  std::string path() const;

  const Json* json_;
  const Field* parent_ = nullptr;
  std::string_view key_;
  std::optional<std::size_t> index_;
};

/// A parameter that is known but not implemented.
struct Unsupported {
  std::string_view key;
  std::vector<std::string_view> neutral;  ///< Values, as compact JSON, that ask for nothing.
};

/// The members of an object. It remembers which were read, so that none is silently ignored.
/// A null member counts as absent.
class Fields {
 public:
  explicit Fields(const Field& object);
  Fields(const Fields&) = delete;
  Fields& operator=(const Fields&) = delete;

  std::optional<Field> find(std::string_view key);
  Field require(std::string_view key);

  /// These leave `value` as it is if the member is absent.
  void read(std::string_view key, bool& value);
  void read(std::string_view key, float& value);

  /// For members that cannot change the output.
  void ignore(std::initializer_list<std::string_view> keys);

  /// Refuses any member that was not read, unless it is `unsupported` and empty or neutral.
  void refuse_rest(std::span<const Unsupported> unsupported = {}) const;

 private:
  Field object_;
  std::vector<std::string_view> known_;
};

}  // namespace assay
