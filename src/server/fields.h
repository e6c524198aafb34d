#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/field.h"

namespace assay {

/// A parameter that is known but not implemented.
struct Unsupported {
  std::string_view key;
  std::vector<std::string_view> neutral;  ///< Values, as compact JSON, that ask for nothing.
};

/// The members of an object in a request. It remembers which were read, so that none is silently
/// ignored. A null member counts as absent.
class Fields {
 public:
  explicit Fields(Field object);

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
