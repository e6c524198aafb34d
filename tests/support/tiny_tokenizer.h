#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

namespace assay::testing {

/// `bytes` in a byte-level vocabulary's alphabet, as the inside of a JSON string.
inline std::string byte_level_spelling(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) {
    int code = byte;
    if (byte <= 0x20) code = 0x100 + byte;
    if (byte >= 0x7F && byte <= 0xA0) code = 0x121 + byte - 0x7F;
    if (byte == 0xAD) code = 0x143;
    spelling += fmt::format("\\u{:04x}", code);
  }
  return spelling;
}

/// Writes a byte-level tokenizer with a chat template. Ids 0 to 255 are the bytes; 256 is <|bos|>,
/// which encoding adds; 257 is <|eos|> and 258 <|start|>. `extra_words`, of two bytes or more,
/// follow from 259. There are no merges, so a model can emit them but encoding never does.
inline void write_tiny_tokenizer(const std::filesystem::path& folder,
                                 const std::vector<std::string>& extra_words = {}) {
  std::string vocabulary;
  std::string added_tokens;
  int id = 0;
  const auto add = [&](std::string_view bytes) {
    vocabulary += fmt::format(R"({}"{}": {})", id == 0 ? "" : ", ", byte_level_spelling(bytes), id);
    ++id;
  };
  for (int byte = 0; byte < 256; ++byte) add(std::string(1, static_cast<char>(byte)));
  for (const char* special : {"<|bos|>", "<|eos|>", "<|start|>"}) {
    added_tokens += fmt::format(
        R"({}{{"id": {}, "content": "{}", "special": true, "normalized": false,
               "single_word": false, "lstrip": false, "rstrip": false}})",
        added_tokens.empty() ? "" : ", ", id, special);
    add(special);
  }
  for (const std::string& word : extra_words) add(word);

  std::ofstream(folder / "tokenizer.json") << R"({
  "version": "1.0",
  "added_tokens": [)" << added_tokens << R"(],
  "normalizer": null,
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
  "post_processor": {
    "type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "<|bos|>", "type_id": 0}},
               {"Sequence": {"id": "A", "type_id": 0}}],
    "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}],
    "special_tokens": {"<|bos|>": {"id": "<|bos|>", "ids": [256], "tokens": ["<|bos|>"]}}
  },
  "decoder": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
  "model": {"type": "BPE", "merges": [], "vocab": {)"
                                           << vocabulary << "}}\n}\n";

  constexpr std::string_view kChatTemplate =
      R"({{ bos_token }}{% for message in messages %})"
      R"({{ '<|start|>' + message['role'] + '\n' + message['content'] + eos_token }}{% endfor %})"
      R"({% if add_generation_prompt %}{{ '<|start|>assistant\n' }}{% endif %})";
  std::ofstream(folder / "tokenizer_config.json") << R"({
  "tokenizer_class": "PreTrainedTokenizerFast",
  "bos_token": "<|bos|>",
  "eos_token": "<|eos|>",
  "chat_template": ")" << kChatTemplate << "\"\n}\n";
}

}  // namespace assay::testing
