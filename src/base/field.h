#pragma once

#include <cstddef>
#include <filesystem>
#include <limits>
#include <memory>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace assay {

/// A refusal that one value in a JSON document is to blame for: "SOURCE: PATH: PROBLEM".
class FieldError : public InputError {
 public:
  FieldError(std::string_view source, std::string_view path, std::string_view problem);

  /// Such as `messages[2].role`.
  std::string_view path() const { return {what() + path_start_, path_size_}; }

 private:
  std::size_t path_start_;
  std::size_t path_size_;
};

/// Typed access to a value in a JSON document, which it keeps alive. A missing key reads as null,
/// and null as an empty object or array. Refusals name the document and the path to the value.
class Field {
 public:
  static constexpr int kAny = std::numeric_limits<int>::max();

  /// `source` starts each refusal, unless it is empty.
  Field(Json root, std::string source);

  /// These refuse a document that is not an object.
  static Field parse(std::string_view text, const std::string& source);
  static Field read(const std::filesystem::path& path);
  static Field read_if_present(const std::filesystem::path& path);

  const Json& json() const;
  bool is_null() const;
  bool is_text() const;
  bool is_array() const;
  bool is_object() const;

  Field operator[](std::string_view key) const;

  // Lazy ranges, since a request may hold millions of values.
  auto members() const {
    return std::views::iota(std::size_t{0}, count_members()) |
           std::views::transform([object = *this](std::size_t i) { return object.member(i); });
  }
  auto items(std::size_t most = kAny) const {
    return std::views::iota(std::size_t{0}, count_items(most)) |
           std::views::transform([array = *this](std::size_t i) { return array.item(i); });
  }

  /// Takes a single value for an array of one.
  std::vector<Field> one_or_many() const;

  // These refuse null.
  bool flag() const;
  double number() const;
  const std::string& text() const;
  const std::string& nonempty_text() const;
  int integer(int least, int most = kAny) const;

  bool flag_or(bool otherwise) const { return is_null() ? otherwise : flag(); }
  double number_or(double otherwise) const { return is_null() ? otherwise : number(); }
  std::string text_or(const char* otherwise) const { return is_null() ? otherwise : text(); }

  [[noreturn]] void reject(std::string_view problem) const;

  /// These name the value, and what could stand in its place.
  [[noreturn]] void expected(std::string_view kind) const;
  [[noreturn]] void unsupported(std::string_view supported) const;

 private:
  struct Document;

  Field at(const Json& value) const;
  std::pair<const std::string&, Field> member(std::size_t index) const;
  std::size_t count_members() const;
  Field item(std::size_t index) const;
  std::size_t count_items(std::size_t most) const;

  std::shared_ptr<const Document> document_;
  const Json* found_;    ///< The value, or the last that exists on the way to it.
  std::string missing_;  ///< The rest of that way.
};

}  // namespace assay
