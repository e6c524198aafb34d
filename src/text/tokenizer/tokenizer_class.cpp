#include "text/tokenizer/tokenizer_class.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "text/tokenizer/steps.h"

namespace assay::tokenizing {
namespace {

constexpr std::string_view kAsWritten = "TokenizersBackend";
constexpr const char* kEndOfText = "<|endoftext|>";

Field stages(std::string_view json) { return Field::parse(json, "the tokenizer class"); }

TokenizerClass gpt2(const Field& config) {
  return {stages(fmt::format(R"({{"pre_tokenizer": {{"type": "ByteLevel", "add_prefix_space": {}}},
                                  "decoder": {{"type": "ByteLevel"}}}})",
                             config["add_prefix_space"].flag_or(false))),
          {{"unk_token", kEndOfText}, {"bos_token", kEndOfText}, {"eos_token", kEndOfText}}};
}

/// `letters` is the inside of a character class.
TokenizerClass qwen(const Field& config, std::string_view letters, bool resets_special_tokens) {
  const std::string words =
      fmt::format(R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?[{0}]+|\p{{N}})"
                  R"(| ?[^\s{0}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
                  letters);
  constexpr std::string_view kStages = R"({{
    "normalizer": {{"type": "NFC"}},
    "pre_tokenizer": {{"type": "Sequence", "pretokenizers": [
      {{"type": "Split", "pattern": {{"Regex": {:?}}}, "behavior": "Isolated"}},
      {{"type": "ByteLevel", "add_prefix_space": {}, "use_regex": false}}]}},
    "decoder": {{"type": "ByteLevel"}}}})";
  return {stages(fmt::format(kStages, words, config["add_prefix_space"].flag_or(false))),
          {{"unk_token", kEndOfText}, {"eos_token", kEndOfText}, {"pad_token", kEndOfText}},
          resets_special_tokens};
}

TokenizerClass llama(const Field& config) {
  const bool prefix = config["add_prefix_space"].flag_or(true);
  const char* scheme = !prefix ? "never" : config["legacy"].flag_or(false) ? "always" : "first";
  constexpr std::string_view kStages = R"({{
    "pre_tokenizer":
      {{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "{}", "split": false}},
    "model": {{"byte_fallback": true}},
    "decoder": {{"type": "Sequence", "decoders": [
      {{"type": "Replace", "pattern": {{"String": "▁"}}, "content": " "}},
      {{"type": "ByteFallback"}},
      {{"type": "Fuse"}},
      {{"type": "Strip", "content": " ", "start": {}, "stop": 0}}]}}}})";
  return {stages(fmt::format(kStages, scheme, prefix ? 1 : 0)),
          {{"unk_token", "<unk>"}, {"bos_token", "<s>"}, {"eos_token", "</s>"}}};
}

std::string class_name(const Field& named, const std::string& model_type) {
  // For these families transformers distrusts the name.
  if (model_type == "qwen2") return "Qwen2Tokenizer";
  if (model_type.starts_with("qwen3_5") && model_type != "qwen3_5_text") return "Qwen3_5Tokenizer";
  if (model_type == "mistral") return std::string(kAsWritten);
  if (!named.is_null()) {
    const std::string& name = named.text();
    return name.ends_with("Fast") ? name.substr(0, name.size() - 4) : name;
  }
  if (model_type == "gpt2") return "GPT2Tokenizer";
  if (model_type == "qwen3_5_text") return "Qwen3_5Tokenizer";
  if (model_type.starts_with("qwen3")) return "Qwen2Tokenizer";
  return std::string(kAsWritten);
}

bool is_byte_level(const Field& file) {
  return std::ranges::any_of(steps_of(file["pre_tokenizer"], "pretokenizers"),
                             [](const Field& step) { return step["type"].text() == "ByteLevel"; });
}

}  // namespace

std::optional<TokenizerClass> choose_class(const Field& file, const Field& config,
                                           const Field& model_config) {
  const Field named =
      (config["tokenizer_class"].is_null() ? model_config : config)["tokenizer_class"];
  const std::string name = class_name(named, model_config["model_type"].text_or(""));
  if (name == kAsWritten || name == "PreTrainedTokenizer") return std::nullopt;
  if (name == "GPT2Tokenizer") return gpt2(config);
  if (name == "Qwen2Tokenizer") return qwen(config, R"(\p{L})", true);
  if (name == "Qwen3_5Tokenizer") return qwen(config, R"(\p{L}\p{M})", false);
  if (name == "LlamaTokenizer") {
    // DeepSeek's Llama models name this class for a byte-level vocabulary, from which it would drop
    // every space. transformers excepts them by repository name; a folder has only its contents.
    return is_byte_level(file) ? std::nullopt : std::optional(llama(config));
  }
  named.unsupported(
      "GPT2Tokenizer, LlamaTokenizer, Qwen2Tokenizer, Qwen3_5Tokenizer and TokenizersBackend, "
      "which uses tokenizer.json as it is written");
}

}  // namespace assay::tokenizing
