#include "base/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/mapped_file.h"

namespace assay {
namespace {

/// The library's own builder searches an ordered object for each new key, which is quadratic.
class Builder final : public Json::json_sax_t {
 public:
  Builder(Json& root, std::string_view source) : root_(root), source_(source) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }

  bool key(string_t& name) override {
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_array() override { return add(close().values); }

  bool end_object() override {
    Container members = close();
    std::vector<std::string_view> sorted(members.keys.begin(), members.keys.end());
    std::ranges::sort(sorted);
    if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
      refuse("{}: the key '{:.200}' appears twice in one object; keep one", source_, *twice);
    }
    Json::object_t object;
    object.reserve(members.keys.size());
    for (std::size_t i = 0; i < members.keys.size(); ++i) {
      object.emplace_back(std::move(members.keys[i]), std::move(members.values[i]));
    }
    return add(std::move(object));
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    // Drop the library's error code, and its quotation of input that may be huge or not UTF-8.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    refuse("{}: not valid JSON: {:.200}", source_, reason.substr(0, reason.find("; last read")));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    (open_.empty() ? root_ : open_.back().values.emplace_back()) = std::move(value);
    return true;
  }

  bool open() {
    if (std::ssize(open_) == kMaxJsonDepth) {
      refuse("{}: JSON is nested more than {} levels deep", source_, kMaxJsonDepth);
    }
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container innermost = std::move(open_.back());
    open_.pop_back();
    return innermost;
  }

  Json& root_;
  std::string_view source_;
  std::vector<Container> open_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  // The library takes a zero byte for the end of the text, and would ignore whatever follows.
  if (const std::size_t zero = text.find('\0'); zero != text.npos) {
    refuse("{}: not valid JSON in UTF-8: byte {} is zero", source, zero + 1);
  }
  Json root;
  Builder builder(root, source);
  Json::sax_parse(text, &builder);
  return root;
}

Json parse_json_object(std::string_view text, std::string_view source) {
  Json root = parse_json(text, source);
  if (!root.is_object()) refuse("{}: expected an object, got a JSON {}", source, root.type_name());
  return root;
}

Json read_json(const std::filesystem::path& path) {
  return parse_json(MappedFile(path).text(), path.string());
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace assay
