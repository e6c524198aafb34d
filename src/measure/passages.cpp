#include "measure/passages.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "base/json_lines.h"
#include "base/mapped_file.h"
#include "base/spelling.h"
#include "text/utf8.h"

namespace assay {
namespace {

/// What the tokenizer puts before a text.
std::vector<Token> opening_tokens(const Tokenizer& tokenizer) {
  std::vector<Token> framed = tokenizer.encode("a", AddSpecialTokens::kYes);
  const std::vector<Token> bare = tokenizer.encode("a", AddSpecialTokens::kNo);
  framed.erase(std::ranges::search(framed, bare).begin(), framed.end());
  return framed;
}

std::string with_unix_line_ends(std::string_view text) {
  std::string clean;
  clean.reserve(text.size());
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") clean += text[i];
  }
  return clean;
}

class PassageReader {
 public:
  PassageReader(const Preflight& model, Windows windows, std::size_t wanted)
      : model_(model),
        windows_(windows),
        opening_(opening_tokens(model.tokenizer)),
        wanted_(wanted) {}

  void add_text(std::string_view text) {
    // Tokens near a cut may differ from the whole text's, so some are read to spare.
    constexpr std::size_t kSpareTokens = 256;
    const std::size_t windows = (wanted_ - scored_) / (windows_.tokens - 1 - windows_.skipped) + 1;
    const std::size_t enough = windows * windows_.tokens + kSpareTokens;
    for (std::size_t bytes = 6 * enough; scored_ < wanted_; bytes *= 4) {
      const std::string_view start = text.substr(0, valid_utf8_size(text.substr(0, bytes)));
      const std::vector<Token> tokens =
          model_.tokenizer.encode(with_unix_line_ends(start), AddSpecialTokens::kNo);
      if (bytes >= text.size() || tokens.size() >= enough) return add_tokens(tokens);
    }
  }

  void add_row(const Field& row) {
    const auto has = [&](const char* key) { return !row[key].is_null(); };
    if (has("input_ids")) return add_tokens(read_tokens(row["input_ids"]));
    if (has("text")) return add_text(row["text"].text());
    if (has("messages")) return add_text(render(row["messages"]));
    if (has("prompt")) {
      const char* reply = has("completion") ? "completion"
                          : has("response") ? "response"
                                            : "output";
      return add_text(row["prompt"].text() + row[reply].text_or(""));
    }
    if (has("question")) return add_text(row["question"].text() + "\n" + row["answer"].text());
    row.reject("has no text; give 'text', 'messages', 'prompt', 'question' or 'input_ids'");
  }

  std::vector<Passage> finish() && {
    truncate(passages_, wanted_);
    return std::move(passages_);
  }

 private:
  std::vector<Token> read_tokens(const Field& ids) const {
    std::vector<Token> tokens;
    const int vocabulary = model_.plan.limits().vocabulary;
    for (const Field& id : ids.items()) tokens.push_back(id.integer(0, vocabulary - 1));
    return tokens;
  }

  std::string render(const Field& messages) const {
    if (!model_.chat_template) messages.reject("the model has no chat template; give 'text'");
    for (const Field& message : messages.items()) {
      message["role"].text();
      message["content"].text();
    }
    try {
      return model_.chat_template->render(messages.json(), false, Json::object());
    } catch (const InputError& error) {
      messages.reject(error.what());
    }
  }

  void add_tokens(std::span<const Token> document) {
    if (std::ranges::mismatch(opening_, document).in1 == opening_.end()) {
      document = document.subspan(opening_.size());
    }
    while (!document.empty() && scored_ < wanted_) {
      const auto body =
          document.first(std::min(document.size(), windows_.tokens - opening_.size()));
      document = document.subspan(body.size());
      Passage passage{opening_, windows_.skipped + 1};
      passage.tokens.insert(passage.tokens.end(), body.begin(), body.end());
      if (std::ssize(passage.tokens) <= passage.first_scored) continue;
      scored_ += passages_.emplace_back(std::move(passage)).scored();
    }
  }

  const Preflight& model_;
  Windows windows_;
  std::vector<Token> opening_;
  std::size_t wanted_;
  std::size_t scored_ = 0;
  std::vector<Passage> passages_;
};

bool is_json_lines(const std::filesystem::path& path) {
  return std::ranges::any_of(std::array{".jsonl", ".ndjson", ".json"}, [&](const char* extension) {
    return same_letters(path.extension().string(), extension);
  });
}

/// Reads piece by piece, so that a huge file is never resident.
void require_plain_text(const MappedFile& file, const std::filesystem::path& path) {
  constexpr std::size_t kPieceBytes = std::size_t{1} << 20;
  const std::string_view text = file.text();
  for (std::size_t start = 0; start < text.size();) {
    const std::string_view piece = text.substr(start, kPieceBytes);
    const std::size_t valid = std::min(valid_utf8_size(piece), piece.find('\0'));
    if (valid == 0) {
      refuse("{}:{}: not text in UTF-8; unpack it, or save it as that", path.string(),
             std::ranges::count(text.substr(0, start), '\n') + 1);
    }
    MappedFile::release(std::as_bytes(std::span(piece)));
    start += valid;
  }
}

}  // namespace

std::size_t count_scored(const std::vector<Passage>& passages) {
  std::size_t count = 0;
  for (const Passage& passage : passages) count += passage.scored();
  return count;
}

void require_fit(const std::vector<Passage>& passages, const Model::Limits& limits) {
  for (const Passage& passage : passages) {
    validate({.prompt = passage.tokens, .max_new_tokens = 0}, limits, "");
  }
}

void truncate(std::vector<Passage>& passages, std::size_t most) {
  auto passage = passages.begin();
  for (; passage != passages.end() && most > 0; ++passage) {
    passage->tokens.resize(passage->first_scored + std::min(passage->scored(), most));
    most -= passage->scored();
  }
  passages.erase(passage, passages.end());
}

std::vector<Passage> read_passages(const std::filesystem::path& path, const Preflight& model,
                                   Windows windows, std::optional<int> max_tokens) {
  PassageReader reader(model, windows, max_tokens.value_or(std::numeric_limits<int>::max()));
  if (is_json_lines(path)) {
    read_json_lines(path, [&](const Field& row) { reader.add_row(row); });
  } else {
    const MappedFile file(path);
    require_plain_text(file, path);
    reader.add_text(file.text());
  }
  std::vector<Passage> passages = std::move(reader).finish();
  if (passages.empty()) {
    refuse("{}: has nothing to score; a text needs at least {} tokens", path.string(),
           windows.skipped + 2);
  }
  require_fit(passages, model.plan.limits());
  return passages;
}

}  // namespace assay
