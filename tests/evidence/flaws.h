#pragma once

#include <rapidcheck.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ostream>
#include <string>
#include <vector>

#include "evidence/schema.h"

namespace assay {

inline void PrintTo(const Flaw& flaw, std::ostream* out) {
  *out << flaw.pointer << ": " << flaw.message;
}

namespace testing {

inline std::vector<std::string> pointers_of(const Flaws& flaws) {
  std::vector<std::string> pointers(flaws.size());
  std::ranges::transform(flaws, pointers.begin(), &Flaw::pointer);
  return pointers;
}

inline bool is_short_and_printable(const std::string& message) {
  return !message.empty() && message.size() < 500 &&
         std::ranges::none_of(message, [](unsigned char byte) { return byte < ' '; });
}

/// Within a property: one of `leaves`, or arrays and objects of them.
inline Json any_value(int depth, const std::vector<Json>& leaves) {
  const int kind = depth == 0 ? 0 : *rc::gen::element(0, 1, 2);
  if (kind == 0) return leaves[*rc::gen::resize(100, rc::gen::inRange<int>(0, leaves.size()))];
  Json container = kind == 1 ? Json::array() : Json::object();
  for (int left = *rc::gen::element(0, 1, 2); left > 0; --left) {
    (kind == 1 ? container.emplace_back() : container[*rc::gen::element<std::string>("0", "~/")]) =
        any_value(depth - 1, leaves);
  }
  return container;
}

}  // namespace testing
}  // namespace assay
