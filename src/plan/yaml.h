#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/faults.h"

// YAML 1.1 as PyYAML's safe loader reads it, with positions, and with limits on what a file can
// cost.

namespace assay::yaml {

inline constexpr std::size_t kMaxBytes = 1 << 20;
inline constexpr std::size_t kMaxScalarBytes = 256;
inline constexpr std::size_t kMaxDepth = 16;       ///< With aliases expanded,
inline constexpr std::size_t kMaxValues = 50'000;  ///< and so is this.

enum class Kind { kNull, kBoolean, kInteger, kFloat, kDate, kText, kList, kMapping };

struct Node;

/// A value in a document, which it keeps alive.
class Value {
 public:
  struct Member;

  Value(std::shared_ptr<const Node> node, std::string source, std::string path = {});

  Kind kind() const;
  const std::string& text() const;  ///< Of any scalar, as written.
  std::int64_t integer() const;     ///< Saturates.
  std::vector<Value> items() const;
  std::vector<Member> members() const;  ///< With those that `<<` merges in.

  /// Such as `mix_bits[2].layer_nums`.
  const std::string& path() const { return path_; }

  /// "SOURCE:LINE:COLUMN: PATH".
  std::string where() const;

  /// Refuses the value, saying what it is and what could stand in its place.
  [[noreturn]] void expected(std::string_view what) const;

 private:
  std::shared_ptr<const Node> node_;
  std::string source_;
  std::string path_;
};

struct Value::Member {
  Value key;
  Value value;
};

/// One document in UTF-8 or UTF-16. A repeated key goes to `faults`, and reading goes on; anything
/// else is refused. Messages start with `source`.
Value parse(std::string_view text, const std::string& source, Faults& faults);

/// The same for a file, which may be a pipe.
Value read(const std::filesystem::path& file, const std::string& source, Faults& faults);

}  // namespace assay::yaml
