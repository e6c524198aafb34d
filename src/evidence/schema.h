#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/json.h"

namespace assay {

/// What is wrong with one value of a JSON document.
struct Flaw {
  std::string pointer;  ///< RFC 6901; empty for the whole document.
  std::string message;
  bool operator==(const Flaw&) const = default;
};
using Flaws = std::vector<Flaw>;

/// A JSON Schema, draft 2020-12, within the keywords that evidence contracts use.
class Schema {
 public:
  /// Refuses a keyword that it does not implement, so that none is ignored.
  explicit Schema(Json definition);

  /// Every way in which `document` breaks the schema.
  Flaws check(const Json& document) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace assay
