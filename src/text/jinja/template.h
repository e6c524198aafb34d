#pragma once

#include <string>
#include <string_view>

#include "text/jinja/syntax.h"

namespace assay::jinja {

/// A template in the dialect that transformers sets up for chat. Many threads may render one at
/// once. Every refusal starts with the template's name and line.
class Template {
 public:
  Template(std::string_view source, std::string name);

  std::string render(const Namespace& variables) const;

 private:
  std::string name_;
  Block body_;
};

}  // namespace assay::jinja
