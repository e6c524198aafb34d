#include "measure/dataset_makers.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/random/normal_distribution.hpp>
#include <boost/random/uniform_int_distribution.hpp>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/json_lines.h"
#include "base/spelling.h"
#include "measure/engine_load.h"
#include "measure/random_tokens.h"

namespace assay {
namespace {

std::string text_at(const Field& row, const std::string& key) {
  if (!row[key].is_null()) return row[key].text();
  std::vector<std::string> keys;
  for (const auto& [name, value] : row.members()) {
    if (value.is_text()) keys.push_back(in_quotes(name));
  }
  row[key].reject(fmt::format("has no text; this row's texts are {}", fmt::join(keys, ", ")));
}

std::string prompt_of(const Field& row, const RowRecipe& recipe) {
  for (const char* key : {"image", "image_1", "video"}) {
    if (!row[key].is_null()) row[key].reject("no model here takes images or video; remove the key");
  }
  std::vector<std::string> parts;
  if (recipe.preamble) parts.push_back(*recipe.preamble);
  if (recipe.prompt_key) parts.push_back(text_at(row, *recipe.prompt_key));
  if (recipe.input_key) parts.push_back(text_at(row, *recipe.input_key));
  return fmt::to_string(fmt::join(parts, " "));
}

}  // namespace

// Boost's distributions, unlike the standard library's, are the same with every compiler.
Lengths normal_lengths(double mean, double deviation) {
  return [=](std::mt19937_64& random) {
    const double length = std::ceil(boost::random::normal_distribution(mean, deviation)(random));
    return static_cast<int>(std::clamp<double>(length, 1, kMaxDrawnLength));
  };
}

Lengths uniform_lengths(int least, int most) {
  return boost::random::uniform_int_distribution(least, most);
}

std::vector<Request> draw_requests(const Tokenizer& tokenizer, int count, const Lengths& input,
                                   const Lengths& output, std::uint64_t seed) {
  constexpr std::int64_t kMostTokens = 1 << 28;
  std::mt19937_64 random(seed);
  std::vector<int> inputs(count);
  std::ranges::generate(inputs, [&] { return input(random); });
  const std::int64_t total = std::reduce(inputs.begin(), inputs.end(), std::int64_t{0});
  if (total > kMostTokens) {
    refuse("the prompts would have {} tokens, and the limit is {}; ask for fewer or shorter ones",
           total, kMostTokens);
  }
  const RandomTokens tokens(tokenizer);
  std::vector<Request> requests;
  requests.reserve(count);
  for (const int length : inputs) {
    std::vector<Token> prompt = tokens.draw(length, random);
    requests.push_back(fixed_request(std::move(prompt), output(random)));
  }
  return requests;
}

std::vector<Request> requests_from_rows(const std::filesystem::path& path, const RowRecipe& recipe,
                                        const Tokenizer& tokenizer, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto encode = [&](const std::string& text) {
    return tokenizer.encode(text, AddSpecialTokens::kYes);
  };
  const auto output_length = [&](const Field& row) {
    if (!recipe.output_key) return recipe.output(random);
    return std::max(1, static_cast<int>(encode(text_at(row, *recipe.output_key)).size()));
  };
  std::vector<Request> requests;
  std::size_t too_long = 0;
  read_json_lines(path, [&](const Field& row) {
    if (std::ssize(requests) == recipe.max_requests) return;
    std::vector<Token> prompt = encode(prompt_of(row, recipe));
    if (prompt.empty()) row.reject("gives an empty prompt; remove the row");
    if (recipe.max_input_tokens && std::ssize(prompt) > *recipe.max_input_tokens) {
      ++too_long;
    } else {
      requests.push_back(fixed_request(std::move(prompt), output_length(row)));
    }
  });
  if (requests.empty()) {
    refuse("{}: {}", path.string(),
           too_long > 0 ? "every row is longer than --max-input-len; raise that" : "has no rows");
  }
  if (too_long > 0) spdlog::info("left out {} rows that are longer than --max-input-len", too_long);
  if (std::ssize(requests) < recipe.max_requests) {
    spdlog::warn("{} gives {} of the {} requests asked for", path.string(), requests.size(),
                 *recipe.max_requests);
  }
  return requests;
}

}  // namespace assay
