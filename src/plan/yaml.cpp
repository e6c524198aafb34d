#include "plan/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <system_error>
#include <utility>

#include "base/mapped_file.h"
#include "base/spelling.h"
#include "plan/yaml_scalar.h"

namespace assay::yaml {

using NodePtr = std::shared_ptr<const Node>;

/// An alias shares its anchor's node.
struct Node {
  Kind kind;
  YAML::Mark mark;
  std::string text;
  std::vector<NodePtr> keys;
  std::vector<NodePtr> values;
  bool merges = false;  ///< The key `<<`.
  std::size_t size = 1;
  std::size_t depth = 0;
};

namespace {

struct KindNames {
  std::string_view tag;
  std::string_view noun;
};

constexpr std::string_view kTagPrefix = "tag:yaml.org,2002:";
constexpr std::array<KindNames, 8> kKindNames{{{"null", "null"},
                                               {"bool", "the boolean"},
                                               {"int", "the integer"},
                                               {"float", "the number"},
                                               {"timestamp", "the date"},
                                               {"str", "the text"},
                                               {"seq", "a list"},
                                               {"map", "a mapping"}}};

const KindNames& names_of(Kind kind) { return kKindNames[static_cast<int>(kind)]; }
bool is_collection(Kind kind) { return kind == Kind::kList || kind == Kind::kMapping; }

bool is_tag_of(std::string_view tag, Kind kind) {
  return tag.starts_with(kTagPrefix) && tag.substr(kTagPrefix.size()) == names_of(kind).tag;
}

std::string place(std::string_view source, const YAML::Mark& mark, std::string_view path = {}) {
  return fmt::format("{}:{}:{}{}{}", source, mark.line + 1, mark.column + 1,
                     path.empty() ? "" : ": ", path);
}

std::string path_to(std::string_view parent, std::size_t index) {
  return fmt::format("{}[{}]", parent, index);
}

std::string path_to(std::string_view parent, const Node& key) {
  return fmt::format("{}{}{}", parent, parent.empty() ? "" : ".", printable(key.text));
}

/// The library's own tree keeps repeated keys, merges nothing and knows no limits.
class Builder final : public YAML::EventHandler {
 public:
  Builder(const std::string& source, Faults& faults) : source_(source), faults_(faults) {}

  NodePtr root() const { return root_ ? root_ : std::make_shared<Node>(Kind::kNull); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (root_) reject(mark, "a second document starts here; keep one, and check the indentation");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // A value that is left out has the position of whatever follows it.
    const Node* key = waiting_key();
    finish({Kind::kNull, key && key->mark.line != mark.line ? key->mark : mark, "null"}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    if (text.size() > kMaxScalarBytes) {
      reject(mark, fmt::format("{} is longer than {} bytes; is a quote left open?", in_quotes(text),
                               kMaxScalarBytes));
    }
    const Kind kind = tag == "!" || is_tag_of(tag, Kind::kText) ? Kind::kText : kind_of_plain(text);
    require_tag(mark, tag, kind);
    finish({.kind = kind, .mark = mark, .text = text, .merges = tag == "?" && text == "<<"},
           anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end())
      reject(mark, "an alias inside its own anchor; write the value out");
    count(mark, found->second->size, found->second->depth);
    attach(found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Kind::kList, mark, tag, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Kind::kMapping, mark, tag, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Node node;
    YAML::anchor_t anchor;
    std::string path;
  };

  /// The key whose value comes next, if one does.
  const Node* waiting_key() const {
    if (open_.empty()) return nullptr;
    const Node& parent = open_.back().node;
    return parent.keys.size() > parent.values.size() ? parent.keys.back().get() : nullptr;
  }

  std::string next_path() const {
    if (open_.empty()) return {};
    const auto& [parent, anchor, path] = open_.back();
    if (parent.kind == Kind::kList) return path_to(path, parent.values.size());
    return waiting_key() ? path_to(path, *waiting_key()) : path;
  }

  [[noreturn]] void reject(const YAML::Mark& mark, std::string_view problem) const {
    refuse("{}: {}", place(source_, mark, next_path()), problem);
  }

  void require_tag(const YAML::Mark& mark, const std::string& tag, Kind kind) const {
    if (tag == "?" || tag == "!" || is_tag_of(tag, kind)) return;
    reject(mark, fmt::format("the tag {} cannot stand here; remove it", in_quotes(tag)));
  }

  void count(const YAML::Mark& mark, std::size_t values, std::size_t depth) {
    values_ += values;
    if (values_ > kMaxValues) {
      reject(mark, fmt::format("more than {} values, counting what aliases repeat; write fewer",
                               kMaxValues));
    }
    if (open_.size() + depth > kMaxDepth) {
      reject(mark, fmt::format("nested more than {} levels deep; flatten it", kMaxDepth));
    }
  }

  void open(Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    require_tag(mark, tag, kind);
    count(mark, 0, 1);
    open_.push_back({{.kind = kind, .mark = mark, .depth = 1}, anchor, next_path()});
  }

  void close() {
    Open last = std::move(open_.back());
    open_.pop_back();
    if (last.node.kind == Kind::kMapping) {
      report_repeated_keys(last);
      merge(last);
    }
    finish(std::move(last.node), last.anchor);
  }

  void finish(Node node, YAML::anchor_t anchor) {
    count(node.mark, 1, 0);
    const NodePtr finished = std::make_shared<const Node>(std::move(node));
    if (anchor != YAML::NullAnchor) anchors_[anchor] = finished;
    attach(finished);
  }

  void attach(const NodePtr& node) {
    if (open_.empty()) {
      root_ = node;
      return;
    }
    Node& parent = open_.back().node;
    const bool is_key = parent.kind == Kind::kMapping && !waiting_key();
    if (is_key && is_collection(node->kind)) {
      reject(node->mark, fmt::format("{} as a key; write a name", names_of(node->kind).noun));
    }
    (is_key ? parent.keys : parent.values).push_back(node);
    parent.size += node->size;
    parent.depth = std::max(parent.depth, node->depth + 1);
  }

  void report_repeated_keys(const Open& mapping) {
    std::map<std::string_view, int> lines;
    for (const NodePtr& key : mapping.node.keys) {
      if (const auto [first, added] = lines.emplace(key->text, key->mark.line + 1); !added) {
        faults_.add("{}: repeats the key {} of line {}; keep one",
                    place(source_, key->mark, path_to(mapping.path, *key)), in_quotes(key->text),
                    first->second);
      }
    }
  }

  /// A mapping's own keys win, then those of the first mapping that it merges.
  void merge(Open& mapping) const {
    Node& node = mapping.node;
    const std::vector<NodePtr> keys = std::exchange(node.keys, {});
    const std::vector<NodePtr> values = std::exchange(node.values, {});
    std::set<std::string_view> taken;
    std::vector<NodePtr> sources;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (!keys[i]->merges) {
        taken.insert(keys[i]->text);
        node.keys.push_back(keys[i]);
        node.values.push_back(values[i]);
      } else if (values[i]->kind == Kind::kList) {
        sources.insert(sources.end(), values[i]->values.begin(), values[i]->values.end());
      } else {
        sources.push_back(values[i]);
      }
    }
    for (const NodePtr& source : sources) {
      if (source->kind != Kind::kMapping) {
        Value(source, source_, mapping.path).expected("a mapping for << to merge");
      }
      for (std::size_t i = 0; i < source->keys.size(); ++i) {
        if (!taken.insert(source->keys[i]->text).second) continue;
        node.keys.push_back(source->keys[i]);
        node.values.push_back(source->values[i]);
      }
    }
  }

  const std::string& source_;
  Faults& faults_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, NodePtr> anchors_;
  std::size_t values_ = 0;
  NodePtr root_;
};

std::string as_utf8(std::string_view text, const std::string& source) try {
  const bool big_endian = text.starts_with("\xFE\xFF");
  if (!big_endian && !text.starts_with("\xFF\xFE"))
    return std::string(without_byte_order_mark(text));
  std::u16string units;
  for (std::size_t i = 2; i + 1 < text.size(); i += 2) {
    const auto first = static_cast<unsigned char>(text[i]);
    const auto second = static_cast<unsigned char>(text[i + 1]);
    units.push_back(big_endian ? first << 8 | second : second << 8 | first);
  }
  return std::filesystem::path(units).string();  // The standard library's one converter.
} catch (const std::filesystem::filesystem_error&) {
  refuse("{}: not valid UTF-16; save the file as UTF-8", source);
}

/// The library takes some control characters for the end of the text, and reads a comment on past a
/// lone carriage return: either would drop entries without a word.
std::vector<std::string> split_lines(std::string_view text, const std::string& source) {
  std::vector<std::string> lines(1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("\r\n")) continue;
    for (const std::string_view odd_break : {"\u0085", "\u2028", "\u2029"}) {
      if (!text.substr(i).starts_with(odd_break)) continue;
      refuse(
          "{}:{}:{}: a Unicode line separator, which ends a line in YAML 1.1 but not in 1.2; "
          "remove it, or write a newline",
          source, lines.size(), lines.back().size() + 1);
    }
    if (text[i] == '\n' || text[i] == '\r') {
      if (i + 1 < text.size()) lines.emplace_back();
    } else if (static_cast<unsigned char>(text[i]) >= ' ' || text[i] == '\t') {
      lines.back() += text[i];
    } else {
      refuse("{}:{}:{}: the control character {}; save the file as UTF-8 text", source,
             lines.size(), lines.back().size() + 1, in_quotes(text.substr(i, 1)));
    }
  }
  return lines;
}

[[noreturn]] void refuse_syntax(const YAML::Exception& error, const std::vector<std::string>& lines,
                                const std::string& source) {
  // It looks like a space, and the library stumbles only further on.
  for (int i = 0; i <= error.mark.line && i < std::ssize(lines); ++i) {
    const std::size_t column = lines[i].find("\u00A0");
    if (column >= lines[i].find('#')) continue;
    refuse("{}:{}:{}: not valid YAML: a no-break space; write an ordinary one", source, i + 1,
           column + 1);
  }
  if (error.mark.line < 0 || error.mark.line >= std::ssize(lines)) {
    refuse("{}:{}:{}: not valid YAML: the file ends too early; close the open quote or bracket",
           source, lines.size(), lines.back().size() + 1);
  }
  const std::string& line = lines[error.mark.line];
  refuse("{}: not valid YAML ({}): {}; {}", place(source, error.mark), printable(error.msg),
         in_quotes(line),
         line.contains('\t')
             ? "indent with spaces, not tabs"
             : "check the indentation, colons, quotes and brackets of this line and those before");
}

}  // namespace

Value::Value(NodePtr node, std::string source, std::string path)
    : node_(std::move(node)), source_(std::move(source)), path_(std::move(path)) {}

Kind Value::kind() const { return node_->kind; }
const std::string& Value::text() const { return node_->text; }
std::int64_t Value::integer() const { return integer_of(text()); }
std::string Value::where() const { return place(source_, node_->mark, path_); }

std::vector<Value> Value::items() const {
  std::vector<Value> all;
  all.reserve(node_->values.size());
  for (const NodePtr& item : node_->values) {
    all.emplace_back(item, source_, path_to(path_, all.size()));
  }
  return all;
}

std::vector<Value::Member> Value::members() const {
  std::vector<Member> all;
  all.reserve(node_->keys.size());
  for (const NodePtr& key : node_->keys) {
    all.push_back(
        {{key, source_, path_}, {node_->values[all.size()], source_, path_to(path_, *key)}});
  }
  return all;
}

void Value::expected(std::string_view what) const {
  std::string found(names_of(kind()).noun);
  if (kind() != Kind::kNull && !is_collection(kind())) {
    found += " " + (kind() == Kind::kText ? in_quotes(text()) : text());
  }
  refuse("{}: got {}; expected {}", where(), found, what);
}

Value parse(std::string_view text, const std::string& source, Faults& faults) {
  if (text.size() > kMaxBytes) {
    refuse("{}: larger than {} KiB; give the path of a YAML file", source, kMaxBytes >> 10);
  }
  const std::vector<std::string> lines = split_lines(as_utf8(text, source), source);
  // The library lets a final newline close a quote. A comment after it prevents that.
  std::istringstream stream(fmt::format("{}\n#", fmt::join(lines, "\n")));
  Builder builder(source, faults);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) continue;
  } catch (const YAML::Exception& error) {
    refuse_syntax(error, lines, source);
  }
  return {builder.root(), source};
}

Value read(const std::filesystem::path& file, const std::string& source, Faults& faults) {
  std::string text(kMaxBytes + 1, '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.read(text.data(), std::ssize(text));
  if (!stream.is_open() || stream.bad()) {
    refuse("{}: cannot read: {}; give the path of a YAML file", source,
           std::generic_category().message(errno));
  }
  text.resize(stream.gcount());
  return parse(text, source, faults);
}

}  // namespace assay::yaml
