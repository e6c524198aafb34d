#include "measure/serving/datasets.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json_lines.h"
#include "base/mapped_file.h"

namespace assay::serving {
namespace {

// vLLM's, so that both programs draw from the same conversations.
constexpr int kShortest = 4;
constexpr int kLongestPrompt = 1024;
constexpr int kLongestTotal = 2048;

bool within_sharegpt_limits(const Query& query, bool output_was_chosen) {
  return query.input_tokens >= kShortest && query.input_tokens <= kLongestPrompt &&
         (output_was_chosen || query.output_tokens >= kShortest) &&
         query.input_tokens + query.output_tokens <= kLongestTotal;
}

/// Visits the objects of a JSON array, or of JSONL.
void read_objects(const std::filesystem::path& path,
                  const std::function<void(const Field&)>& visit) {
  const MappedFile file(path);
  const std::string_view text = file.text();
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  if (start == text.npos || text[start] != '[') return for_each_json_line(text, path, visit);
  const Field array(parse_json(text, path.string()), path);
  std::ranges::for_each(array.items(), visit);
}

}  // namespace

Dataset Dataset::read_sharegpt(const std::filesystem::path& path,
                               std::optional<int> output_tokens) {
  Dataset dataset{.source = path, .has_sharegpt_limits = true};
  read_objects(path, [&](const Field& entry) {
    for (const char* medium : {"image", "video"}) {
      if (!entry[medium].is_null()) entry[medium].reject("only text is sent; remove this entry");
    }
    if (entry["conversations"].is_null()) entry["conversations"].expected("an array of turns");
    const auto turns = entry["conversations"].items();
    if (turns.size() < 2) return;
    dataset.rows.push_back({turns[0]["value"].text(), output_tokens, turns[1]["value"].text()});
  });
  if (dataset.rows.empty()) refuse("{}: there is no conversation of two turns", dataset.source);
  return dataset;
}

Dataset Dataset::read_custom(const std::filesystem::path& path, std::optional<int> output_tokens) {
  Dataset dataset{.source = path};
  read_objects(path, [&](const Field& row) {
    const int length =
        output_tokens ? *output_tokens : row["output_tokens"].integer(1, kMostTokens);
    dataset.rows.push_back({row["prompt"].nonempty_text(), length});
  });
  if (dataset.rows.empty()) refuse("{}: there is no prompt", dataset.source);
  return dataset;
}

std::vector<Query> Dataset::queries(std::size_t most, const Tokenizer& tokenizer) const {
  const auto length = [&](const std::string& text) {
    return static_cast<int>(tokenizer.encode(text, AddSpecialTokens::kYes).size());
  };
  std::vector<Query> queries;
  std::size_t skipped = 0;
  for (const Row& row : rows) {
    if (queries.size() == most) break;
    Query query{row.prompt, length(row.prompt),
                row.output_tokens ? *row.output_tokens : length(row.reply)};
    if (has_sharegpt_limits && !within_sharegpt_limits(query, row.output_tokens.has_value())) {
      ++skipped;
    } else {
      queries.push_back(std::move(query));
    }
  }
  const std::string limits =
      fmt::format("a prompt of {0} to {1} tokens, a reply of at least {0}, and at most {2} in all",
                  kShortest, kLongestPrompt, kLongestTotal);
  if (queries.empty()) refuse("{}: no conversation has {}", source, limits);
  if (skipped > 0) spdlog::info("skipped {} conversations that do not have {}", skipped, limits);
  return queries;
}

void oversample(std::vector<Query>& queries, std::size_t count, std::mt19937_64& random) {
  const std::size_t distinct = queries.size();
  if (distinct >= count) return;
  spdlog::warn("{} prompts are repeated to make {}, which favours a server with a prefix cache",
               distinct, count);
  while (queries.size() < count) queries.push_back(queries[random() % distinct]);
}

}  // namespace assay::serving
