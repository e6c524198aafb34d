#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "text/jinja/limits.h"
#include "text/jinja/strings.h"

namespace assay::jinja {
namespace {

/// The nesting of a container that holds `item`. Printing, comparing and freeing recurse this deep.
int nesting_around(const Value& item) {
  int nesting = 0;
  if (const auto* sequence = item.sequence()) nesting = sequence->nesting;
  if (const auto* dict = item.dict()) nesting = dict->nesting();
  if (nesting == kMaxNesting) refuse("a value is nested more than {} levels deep", kMaxNesting);
  return nesting + 1;
}

}  // namespace

Value::Value(std::string text, bool safe) {
  constexpr std::size_t kOverhead = 96;  // The value, its shared string and their bookkeeping.
  Budget::allocate(kOverhead + text.size());
  data_ = String{std::make_shared<const std::string>(std::move(text)), safe};
}

Value::Value(Values items, SequenceKind kind) {
  Budget::allocate(sizeof(Sequence) + items.size() * sizeof(Value));
  int nesting = 1;
  for (const Value& item : items) nesting = std::max(nesting, nesting_around(item));
  data_ = std::make_shared<const Sequence>(Sequence{std::move(items), kind, nesting});
}

Value::Value(Dict dict) : data_(std::make_shared<const Dict>(std::move(dict))) {}

Value::Value(Function function) : data_(std::make_shared<const Function>(std::move(function))) {}

bool Value::is_sequence(SequenceKind kind) const {
  return sequence() != nullptr && sequence()->kind == kind;
}

const Values* Value::indexable() const {
  using enum SequenceKind;
  if (sequence() == nullptr || is_sequence(kView) || is_sequence(kGenerator)) return nullptr;
  return &sequence()->items;
}

Integer Value::integer() const {
  if (!is_integer()) refuse("expected an integer, found {}", describe());
  return is<bool>() ? Integer{*get<bool>()} : *get<Integer>();
}

double Value::number() const {
  if (!is_number()) refuse("expected a number, found {}", describe());
  return is<double>() ? *get<double>() : static_cast<double>(integer());
}

std::string_view Value::text() const {
  if (!is<String>()) refuse("expected a string, found {}", describe());
  const std::string& contents = *get<String>()->text;
  Budget::scan(contents.size());
  return contents;
}

std::size_t Value::length() const {
  if (is<Undefined>()) return 0;
  if (is<String>()) return count_characters(text());
  if (dict()) return dict()->entries().size();
  if (!sequence() || is_sequence(SequenceKind::kGenerator)) refuse("{} has no length", describe());
  return sequence()->items.size();
}

bool Value::truthy() const {
  if (is<Undefined>() || is<None>()) return false;
  if (is_number()) return number() != 0;
  if (is<String>()) return !get<String>()->text->empty();
  if (is_sequence(SequenceKind::kGenerator)) return true;
  return (!dict() && !sequence()) || length() > 0;
}

std::string Value::describe() const {
  static constexpr std::array kSequences{"a list", "a tuple", "a range", "a view of a dict",
                                         "a generator"};
  static constexpr std::array kTypes{
      "an undefined value", "none",   "a boolean",  "an integer",  "a float", "a string",
      "a sequence",         "a dict", "a function", "a namespace", "a loop"};
  static_assert(kTypes.size() == std::variant_size_v<decltype(data_)>);
  if (sequence()) return kSequences[static_cast<int>(sequence()->kind)];
  if (is<Undefined>() && !get<Undefined>()->name.empty()) {
    return fmt::format("an undefined value ('{}')", get<Undefined>()->name);
  }
  return kTypes[data_.index()];
}

bool operator==(const Value& left, const Value& right) {
  Budget::spend(1);
  if (left.is_number() && right.is_number()) return std::is_eq(compare(left, right));
  if (left.is<String>() && right.is<String>()) return left.text() == right.text();
  if (left.sequence() && right.is_sequence(left.sequence()->kind)) {
    if (!left.indexable()) refuse("comparing {} is not supported", left.describe());
    return left.sequence()->items == right.sequence()->items;
  }
  if (left.dict() && right.dict()) {
    return left.length() == right.length() &&
           std::ranges::all_of(left.dict()->entries(), [&](const Dict::Entry& entry) {
             const Value* other = right.dict()->find(entry.first);
             return other != nullptr && *other == entry.second;
           });
  }
  if (left.is<Namespace*>() && right.is<Namespace*>()) {
    return *left.get<Namespace*>() == *right.get<Namespace*>();
  }
  if (left.function()) return left.function() == right.function();
  return (left.is<None>() && right.is<None>()) || (left.is<Undefined>() && right.is<Undefined>());
}

std::partial_ordering compare(const Value& left, const Value& right) {
  Budget::spend(1);
  if (left.is_integer() && right.is_integer()) return left.integer() <=> right.integer();
  if (left.is_number() && right.is_number()) return left.number() <=> right.number();
  if (left.is<String>() && right.is<String>()) return left.text() <=> right.text();
  if (!left.indexable() || !right.is_sequence(left.sequence()->kind)) {
    refuse("cannot order {} and {}", left.describe(), right.describe());
  }
  const Values& first = *left.indexable();
  const Values& second = *right.indexable();
  const auto [a, b] = std::mismatch(first.begin(), first.end(), second.begin(), second.end());
  return a == first.end() || b == second.end() ? first.size() <=> second.size() : compare(*a, *b);
}

Dict::Key Dict::key_of(const Value& key) {
  if (key.is<String>()) return key.text();
  if (!key.is_integer()) refuse("{} is not supported as the key of a dict", key.describe());
  return key.integer();
}

void Dict::set(const Value& key, Value value) {
  Budget::allocate(2 * sizeof(Entry));
  nesting_ = std::max(nesting_, nesting_around(value));
  const auto [position, added] = positions_.try_emplace(key_of(key), entries_.size());
  if (added) entries_.emplace_back(key, None{});
  entries_[position->second].second = std::move(value);
}

const Value* Dict::find(const Value& key) const {
  if (key.is<None>() || key.is<Undefined>()) return nullptr;
  const auto position = positions_.find(key_of(key));
  return position == positions_.end() ? nullptr : &entries_[position->second].second;
}

Values Dict::keys() const {
  Values result;
  for (const auto& [key, value] : entries_) result.push_back(key);
  return result;
}

Values Dict::values() const {
  Values result;
  for (const auto& [key, value] : entries_) result.push_back(value);
  return result;
}

Values Dict::items() const {
  Values result;
  for (const auto& [key, value] : entries_) {
    result.emplace_back(Values{key, value}, SequenceKind::kTuple);
  }
  return result;
}

Items::Items(const Value& iterable) : holder_(iterable) {
  if (const auto* sequence = iterable.sequence()) {
    if (sequence->kind == SequenceKind::kGenerator && std::exchange(sequence->exhausted, true)) {
      refuse("reading a generator twice is not supported; pass it through the 'list' filter");
    }
  } else if (const auto* dict = iterable.dict()) {
    holder_ = dict->keys();
  } else if (iterable.is<String>()) {
    Values characters;
    for (auto rest = iterable.text(); !rest.empty();) {
      characters.emplace_back(encode(pop_front(rest)));
    }
    holder_ = std::move(characters);
  } else if (iterable.is<Undefined>()) {
    holder_ = Values{};
  } else {
    refuse("cannot iterate over {}", iterable.describe());
  }
}

bool Loop::reach(std::size_t count) {
  while (drawn_.size() < count) {
    std::optional<Value> item = draw_();
    if (!item) return false;
    Budget::allocate(sizeof(Value));
    drawn_.push_back(std::move(*item));
  }
  return true;
}

std::optional<Value> Loop::next() {
  if (!reach(index_ + 1)) return std::nullopt;
  return drawn_[index_++];
}

Value Loop::attribute(std::string_view name) {
  if (name == "index") return index_;
  if (name == "index0") return index_ - 1;
  if (name == "first") return index_ == 1;
  if (name == "last") return !reach(index_ + 1);
  if (name == "previtem") return index_ > 1 ? drawn_[index_ - 2] : Value();
  if (name == "nextitem") return reach(index_ + 1) ? drawn_[index_] : Value();
  reach(SIZE_MAX);
  if (name == "length") return drawn_.size();
  if (name == "revindex") return drawn_.size() - index_ + 1;
  if (name == "revindex0") return drawn_.size() - index_;
  refuse("'loop.{}' is not supported", name);
}

}  // namespace assay::jinja
