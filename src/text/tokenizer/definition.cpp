#include "text/tokenizer/definition.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <string>

#include "text/tokenizer/tokenizer_class.h"
#include "text/tokenizer_settings.h"

namespace assay::tokenizing {
namespace {

/// Bounds the work of looking for an added token at one position.
constexpr std::size_t kMaxAddedTokenSize = 1024;

/// From a string, or an object with `content` and flags.
AddedToken read_token(const Field& field, bool special_by_default) {
  AddedToken token{.content = (field.is_object() ? field["content"] : field).text(),
                   .special = special_by_default};
  if (token.content.size() > kMaxAddedTokenSize) {
    field.reject(fmt::format("an added token may have at most {} bytes", kMaxAddedTokenSize));
  }
  if (field.is_text()) return token;
  token.special = field["special"].flag_or(special_by_default);
  token.normalized = field["normalized"].flag_or(!token.special);
  token.single_word = field["single_word"].flag_or(false);
  token.lstrip = field["lstrip"].flag_or(false);
  token.rstrip = field["rstrip"].flag_or(false);
  return token;
}

/// Numbers added tokens as the tokenizers library does: a known string keeps its id, and a new one
/// takes the next.
class AddedTokens {
 public:
  explicit AddedTokens(const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), next_id_(static_cast<Token>(vocabulary.spellings().size())) {}

  AddedToken* find(const std::string& content) {
    const auto found = tokens_.find(content);
    return found == tokens_.end() ? nullptr : &found->second;
  }

  std::optional<Token> id_of(const std::string& content) {
    const AddedToken* known = find(content);
    return known != nullptr ? known->id : vocabulary_.find(content);
  }

  Token put(AddedToken token) {
    const std::optional<Token> known = id_of(token.content);
    token.id = known ? *known : next_id_++;
    return tokens_.insert_or_assign(token.content, token).first->second.id;
  }

  /// The library would renumber a token whose id is out of sequence, and so feed the model another.
  void put_listed(const std::multimap<Token, Field>& listed) {
    for (const auto& [stated, field] : listed) {
      const AddedToken token = read_token(field, false);
      if (token.content.empty()) field.reject("an added token may not be empty");
      if (const Token id = put(token); id != stated) {
        field.reject(
            fmt::format("'{}' is listed with the id {}, but the tokens before it give it {}; "
                        "use tokenizer files that were saved together",
                        token.content, stated, id));
      }
    }
  }

  std::vector<AddedToken> all() const {
    std::vector<AddedToken> tokens;
    tokens.reserve(tokens_.size());
    for (const auto& [content, token] : tokens_) tokens.push_back(token);
    return tokens;
  }

 private:
  const Vocabulary& vocabulary_;
  Token next_id_;
  std::map<std::string, AddedToken> tokens_;
};

std::multimap<Token, Field> listed_in_file(const Field& list) {
  std::multimap<Token, Field> listed;
  for (const Field& field : list.items()) listed.emplace(field["id"].integer(0), field);
  return listed;
}

std::multimap<Token, Field> listed_in_config(const Field& object) {
  std::multimap<Token, Field> listed;
  for (const auto& [key, field] : object.members()) {
    if (key.empty() || key.size() > 9 || key.find_first_not_of("0123456789") != std::string::npos) {
      field.reject("the key must be a token id");
    }
    listed.emplace(std::stoi(key), field);
  }
  return listed;
}

struct SpecialToken {
  std::string key;  ///< Such as "eos_token"; empty for a member of a list.
  AddedToken token;
};

std::vector<SpecialToken> read_special_tokens(const TokenizerSettings& settings) {
  std::vector<SpecialToken> tokens;
  const auto add = [&](const std::string& key, const Field& field) {
    if (!field.is_null()) tokens.push_back({key, read_token(field, true)});
  };
  for (const auto& [key, field] : settings.named_tokens) add(key, field);
  for (const Field& field : settings.unnamed_tokens) add("", field);
  std::erase_if(tokens, [](const SpecialToken& special) { return special.token.content.empty(); });
  return tokens;
}

/// transformers ignores `fix_mistral_regex`, which some quantizers always set, for any other.
bool may_be_mistrals(const Vocabulary& vocabulary, const Field& model_config) {
  constexpr std::size_t kLargestOther = 100'000;
  constexpr std::array kTypes{"", "mistral", "mistral3", "voxtral", "ministral", "pixtral"};
  if (vocabulary.spellings().size() <= kLargestOther || model_config.is_null()) return false;
  const std::string version = model_config["transformers_version"].text_or("");
  return version.empty() ||
         (version.starts_with("4.") &&
          std::ranges::count(kTypes, model_config["model_type"].text_or("")) > 0);
}

}  // namespace

Definition read_definition(const std::filesystem::path& folder) {
  auto [file, vocabulary] = read_tokenizer_file(folder / "tokenizer.json");
  const TokenizerSettings settings = read_tokenizer_settings(folder);
  const Field& config = settings.config;
  for (const char* key :
       {"split_special_tokens",
        "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"}) {
    if (config[key].flag_or(false)) config[key].unsupported("false");
  }
  const Field model_config = Field::read_if_present(folder / "config.json");
  if (const Field fix = config["fix_mistral_regex"];
      fix.flag_or(false) && may_be_mistrals(vocabulary, model_config)) {
    fix.unsupported("false");
  }
  const std::optional<TokenizerClass> chosen = choose_class(file, config, model_config);

  AddedTokens added(vocabulary);
  const Field config_list = config["added_tokens_decoder"];
  if (!chosen || config_list.is_null()) added.put_listed(listed_in_file(file["added_tokens"]));
  added.put_listed(listed_in_config(config_list));

  std::vector<SpecialToken> specials = read_special_tokens(settings);
  if (chosen) {
    for (const auto& [key, content] : chosen->default_tokens) {
      if (std::ranges::count(std::views::keys(settings.named_tokens), key) > 0) continue;
      // transformers would also number a default that no file knows; no model has learnt that id.
      if (!added.id_of(content)) continue;
      specials.push_back({key, {.content = content, .special = true}});
    }
  }

  std::optional<Token> eos;
  for (const auto& [key, token] : specials) {
    AddedToken* known = added.find(token.content);
    if (chosen && chosen->resets_special_tokens) {
      added.put({.content = token.content, .special = true});
    } else if (known == nullptr) {
      added.put(token);
    } else if (!key.empty()) {
      known->special = true;
    }
    if (key == "eos_token") eos = added.id_of(token.content);
  }

  std::vector<AddedToken> added_tokens = added.all();
  return {std::move(vocabulary), chosen ? chosen->stages : file, file["post_processor"],
          std::move(added_tokens), eos};
}

}  // namespace assay::tokenizing
