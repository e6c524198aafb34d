#include "text/tokenizer_settings.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>

namespace assay {
namespace {

constexpr std::array<std::string_view, 7> kStandardNames{
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};
constexpr const char* kExtra = "extra_special_tokens";
constexpr const char* kAdditional = "additional_special_tokens";

/// A later value for a name takes the place of the earlier one.
std::vector<std::pair<std::string, Field>> named_tokens(const Field& config, const Field& older) {
  std::vector<std::pair<std::string, Field>> tokens;
  std::map<std::string, std::size_t> places;
  const auto put = [&](std::string_view name, const Field& token) {
    const auto [place, is_new] = places.emplace(name, tokens.size());
    if (is_new) tokens.emplace_back(name, token);
    tokens[place->second].second = token;
  };
  for (const std::string_view name : kStandardNames) {
    for (const Field& file : {config, older}) {
      if (file.json().contains(name)) put(name, file[name]);
    }
  }
  for (const Field& file : {older, config}) {
    for (const auto& [name, token] : file.members()) {
      // Flags such as `add_bos_token` end the same way.
      const bool is_token = token.is_text() || (token.is_object() && token["content"].is_text());
      if (is_token && name.ends_with("_token") && std::ranges::count(kStandardNames, name) == 0) {
        put(name, token);
      }
    }
  }
  for (const Field& extra : {config[kExtra], older[kExtra]}) {
    if (!extra.is_object()) continue;
    for (const auto& [name, token] : extra.members()) put(name, token);
  }
  return tokens;
}

std::vector<Field> unnamed_tokens(const Field& config, const Field& older) {
  const bool renamed = config.json().contains(kAdditional) && config[kExtra].json().empty();
  const Field own = config[renamed ? kAdditional : kExtra];
  std::vector<Field> lists;
  if (!older[kExtra].is_object()) lists = {own, older[kExtra]};
  std::erase_if(lists, [](const Field& list) { return list.is_null() || list.is_object(); });
  if (lists.empty()) lists = {older[kAdditional]};

  std::vector<Field> tokens;
  for (const Field& list : lists) std::ranges::copy(list.items(), std::back_inserter(tokens));
  return tokens;
}

}  // namespace

TokenizerSettings read_tokenizer_settings(const std::filesystem::path& folder) {
  const Field config = Field::read_if_present(folder / "tokenizer_config.json");
  const Field older = config["added_tokens_decoder"].is_null()
                          ? Field::read_if_present(folder / "special_tokens_map.json")
                          : Field(nullptr, "");
  return {config, named_tokens(config, older), unnamed_tokens(config, older)};
}

}  // namespace assay
