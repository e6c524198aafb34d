#include "checkpoint/layouts/settings.h"

#include <fmt/ranges.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/regex.h"
#include "base/spelling.h"

namespace assay {
namespace {

constexpr int kLargestBlock = 1 << 24;

/// Zero unless all of `text` is a number.
int number_in(std::string_view text) {
  int number = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(std::to_address(text.begin()), end, number).ptr == end ? number : 0;
}

bool is_multiple(int size, int unit) {
  return size > 0 && size <= kLargestBlock && size % unit == 0;
}

}  // namespace

Packing byte_packing(Element element) {
  if (element == Element::kFloat4) return {"U8", 4};
  return {element == Element::kFloat8 ? "F8_E4M3" : "I8"};
}

Field first_set(const Field& section, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (!section[key].is_null()) return section[key];
  }
  return section[*keys.begin()];
}

std::string_view choice(const Field& field, std::initializer_list<std::string_view> choices) {
  for (const std::string_view one : choices) {
    if (field.is_null() || same_letters(field.text(), one)) return one;
  }
  field.unsupported(fmt::to_string(fmt::join(choices, ", ")));
}

void require_unset(const Field& field, std::string_view what) {
  if (field.json().empty() || field.json() == false) return;
  field.reject(fmt::format("assay does not run {}", what));
}

void refuse_extensions(const Field& section, Faults& faults) {
  faults.attempt([&] { require_unset(section["adapter"], "adapters"); });
  faults.attempt([&] { require_unset(section["rotation"], "this layout with a rotation"); });
  faults.attempt(
      [&] { require_unset(section["activation"], "this layout with quantized inputs"); });
}

Element read_integer_type(const Field& bits) {
  const int count = bits.integer(1, 64);
  if (count != 4 && count != 8) bits.unsupported("4 and 8 bits");
  return count == 4 ? Element::kInt4 : Element::kInt8;
}

Block read_group(const Field& size) {
  const int columns = size.integer(-1, kLargestBlock);
  if (columns == -1) return kPerRow;
  if (!is_multiple(columns, Block::kColumnUnit)) {
    size.unsupported(fmt::format("multiples of {}, and -1 for whole rows", Block::kColumnUnit));
  }
  return {1, static_cast<std::size_t>(columns)};
}

Block read_block(const Field& shape) {
  int rows = 0;
  int columns = 0;
  if (shape.is_text()) {
    const std::string_view text = shape.text();
    const std::size_t cross = text.find('x');
    rows = number_in(text.substr(0, cross));
    columns = cross == text.npos ? 0 : number_in(text.substr(cross + 1));
  } else if (const auto sizes = shape.items(); sizes.size() == 2) {
    rows = sizes[0].integer(1);
    columns = sizes[1].integer(1);
  } else {
    shape.expected("[rows, columns]");
  }
  if ((rows != 1 && !is_multiple(rows, Block::kRowUnit)) ||
      !is_multiple(columns, Block::kColumnUnit)) {
    shape.unsupported(fmt::format("1 row or a multiple of {}, by a multiple of {} columns",
                                  Block::kRowUnit, Block::kColumnUnit));
  }
  return {static_cast<std::size_t>(rows), static_cast<std::size_t>(columns)};
}

ModuleTest of_kind(Module::Kind kind) {
  return [kind](const Module& module) { return module.kind == kind; };
}

ModuleTest named(std::string name) {
  return [name = std::move(name)](const Module& module) { return module.name == name; };
}

ModuleTest matching(std::string_view pattern, const Field& origin) {
  const Regex regex(pattern, Regex::Mode::kPrefix, origin,
                    fmt::format("the quantization settings' pattern '{:.80}' takes too long to "
                                "match; list the modules by name",
                                pattern));
  return [regex](const Module& module) { return regex.find(module.name).has_value(); };
}

void quantize_layers(const Layout& layout, std::vector<Rule>& rules) {
  const auto shared = std::make_shared<const Layout>(layout);
  rules.push_back({of_kind(Module::Kind::kLayer), shared});
  rules.push_back({[](const Module&) { return true; }, shared, /*tentative=*/true});
}

}  // namespace assay
