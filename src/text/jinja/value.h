#pragma once

#include <compare>
#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace assay::jinja {

class Value;
class Dict;
class Loop;
struct Arguments;
struct Sequence;

struct Undefined {
  std::string_view name;  // Of what was missing, if known.
};
struct None {};
using Integer = __int128_t;  // Holds JSON's signed and unsigned integers alike.
struct String {
  std::shared_ptr<const std::string> text;
  bool safe = false;  // Marked by the `safe` filter: `+` escapes the other side as HTML.
};
using Values = std::vector<Value>;
using Namespace = std::map<std::string, Value, std::less<>>;
using Function = std::function<Value(const Arguments&)>;

/// Python's sequences differ in how they print and in what they allow.
enum class SequenceKind { kList, kTuple, kRange, kView, kGenerator };

/// A Python value, cheap to copy. All that a value owns is immutable, so ownership has no cycles:
/// a namespace belongs to the rendering, and a loop to its `for` tag.
class Value {
 public:
  Value() = default;
  Value(Undefined undefined) : data_(undefined) {}
  Value(None none) : data_(none) {}
  Value(Integer integer) : data_(integer) {}
  Value(double number) : data_(number) {}
  template <std::integral T>
  Value(T number) : data_(std::conditional_t<std::same_as<T, bool>, bool, Integer>(number)) {}
  Value(std::string text, bool safe = false);
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(Values items, SequenceKind kind = SequenceKind::kList);
  Value(Dict dict);
  explicit Value(Function function);
  explicit Value(Namespace* members) : data_(members) {}
  explicit Value(std::weak_ptr<Loop> loop) : data_(std::move(loop)) {}

  template <class T>
  const T* get() const {
    return std::get_if<T>(&data_);
  }
  template <class T>
  bool is() const {
    return get<T>() != nullptr;
  }
  bool is_integer() const { return is<Integer>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<double>(); }
  bool is_safe() const { return is<String>() && get<String>()->safe; }
  bool is_sequence(SequenceKind kind) const;

  // These return null for a value of another type.
  const Sequence* sequence() const { return shared<Sequence>(); }
  const Dict* dict() const { return shared<Dict>(); }
  const Function* function() const { return shared<Function>(); }
  const Values* indexable() const;  // The items of a list, tuple or range.

  // These refuse a value of another type.
  Integer integer() const;
  double number() const;
  std::string_view text() const;
  std::size_t length() const;

  bool truthy() const;

  /// The value for a message: "a string", "an undefined value ('tools')".
  std::string describe() const;

 private:
  template <class T>
  const T* shared() const {
    const auto* pointer = get<std::shared_ptr<const T>>();
    return pointer == nullptr ? nullptr : pointer->get();
  }

  std::variant<Undefined, None, bool, Integer, double, String, std::shared_ptr<const Sequence>,
               std::shared_ptr<const Dict>, std::shared_ptr<const Function>, Namespace*,
               std::weak_ptr<Loop>>
      data_;
};

bool operator==(const Value& left, const Value& right);

/// Refuses values that Python cannot order.
std::partial_ordering compare(const Value& left, const Value& right);

struct Sequence {
  Values items;
  SequenceKind kind;
  int nesting;
  mutable bool exhausted = false;  // Of a generator, which never outlives its rendering.
};

/// Keeps its entries in order of insertion. Keys are strings and integers.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  void set(const Value& key, Value value);
  const Value* find(const Value& key) const;
  const std::vector<Entry>& entries() const { return entries_; }
  int nesting() const { return nesting_; }

  Values keys() const;
  Values values() const;
  Values items() const;

 private:
  using Key = std::variant<Integer, std::string_view>;  // A view into entries_.
  static Key key_of(const Value& key);

  std::vector<Entry> entries_;
  std::map<Key, std::size_t> positions_;
  int nesting_ = 1;
};

/// What a `for` tag sees in a value: items, keys or characters.
class Items {
 public:
  explicit Items(const Value& iterable);

  const Values& all() const { return holder_.sequence()->items; }
  auto begin() const { return all().begin(); }
  auto end() const { return all().end(); }

 private:
  Value holder_;
};

/// The `loop` variable. It draws items no sooner than they are needed, because the condition of a
/// `for` tag may read what the body writes.
class Loop {
 public:
  explicit Loop(std::function<std::optional<Value>()> draw) : draw_(std::move(draw)) {}

  std::optional<Value> next();
  Value attribute(std::string_view name);

 private:
  /// Draws until there are `count` items, and says whether there are.
  bool reach(std::size_t count);

  std::function<std::optional<Value>()> draw_;
  Values drawn_;
  std::size_t index_ = 0;  // Of the current item, from 1.
};

}  // namespace assay::jinja
