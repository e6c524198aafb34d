#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/json.h"

namespace assay {
namespace schema {
struct Rule;
}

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
  /// Refuses a keyword that it does not implement, so that none is ignored, and recursion.
  explicit Schema(Json definition);

  /// Every way in which `document` breaks the schema. A missing key, an unknown key and a repeated
  /// item are each blamed by their own pointer. Time is near-linear in the document.
  Flaws check(const Json& document) const;

 private:
  std::shared_ptr<const schema::Rule> root_;
};

}  // namespace assay
