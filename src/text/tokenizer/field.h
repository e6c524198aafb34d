#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"

namespace assay::tokenizing {

/// A value in a JSON file that knows where it is, so that each refusal can say. A missing key reads
/// as null, and null reads as an empty object or list.
class Field {
 public:
  static Field parse(std::string_view text, std::string source);

  /// Null if there is no such file.
  static Field read_if_present(const std::filesystem::path& path);

  Field operator[](std::string_view key) const;
  std::vector<Field> items() const;
  std::vector<std::pair<std::string, Field>> members() const;

  /// The parts of a pipeline stage, in order: the stage itself, or what its `Sequence` lists under
  /// `key`.
  std::vector<Field> steps(std::string_view key) const;

  bool is_null() const;
  bool is_text() const;
  bool is_object() const;

  const std::string& text() const;
  const std::string& nonempty_text() const;
  std::string text_or(std::string_view otherwise) const;
  bool flag_or(bool otherwise) const;
  double number_or(double otherwise) const;

  /// A whole number that is not negative.
  int count() const;

  [[noreturn]] void reject(std::string_view reason) const;

  /// Names the value, and what would be `supported` in its place.
  [[noreturn]] void unsupported(std::string_view supported) const;

 private:
  Field(std::shared_ptr<const Json> value, std::string source, std::string path);

  Field member(std::string_view key, const Json& value) const;
  void expect(bool holds, std::string_view kind) const;

  std::shared_ptr<const Json> value_;
  std::string source_;
  std::string path_;
};

}  // namespace assay::tokenizing
