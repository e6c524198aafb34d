#include "measure/own_text.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/arithmetic.h"
#include "measure/engine_load.h"

namespace assay {
namespace {

// Neighbours differ in kind, so that any first few are varied too.
constexpr std::array kPrompts{
    "Explain why the sky is blue at noon and red at sunset.",
    "Write a Python function that merges two sorted lists.",
    "A train covers 180 km in 2.5 hours. Work out its average speed, step by step.",
    "Tell a short story about a lighthouse keeper who is afraid of the dark.",
    "Explique comment préparer une soupe à l'oignon.",
    "Write a polite email that asks a landlord to repair the heating.",
    "Give a JSON object that describes a library book, with six fields.",
    "What led to the fall of the Western Roman Empire?",
    "How do vaccines train the immune system?",
    "Write an SQL query for the five customers who spent the most last year, and explain it.",
    "Solve 3x + 7 = 2x - 5, and check the answer.",
    "Write a poem about the first snow in a big city.",
    "请介绍一下春节的传统习俗。",
    "Summarize and comment: The council closed the old bridge for repairs. Shops fear a slump.",
    "Make a Markdown table that compares four planets by mass, day and moons.",
    "Argue for and against a four-day working week.",
    "Describe how a refrigerator moves heat.",
    "Write a C function that reverses a linked list, with comments.",
    "Prove that the square root of 2 is irrational.",
    "Write a dialogue between a baker and a customer who has lost a wallet.",
    "Describe un día típico en un mercado de México.",
    "Plan a three-day trip to Lisbon on a small budget.",
    "List the steps to change a flat bicycle tyre.",
    "What is inflation, and how do central banks respond to it?",
    "Explain natural selection to a ten-year-old.",
    "Find and fix the bug: for (let i = 0; i <= items.length; i++) total += items[i].price;",
    "Two dice are rolled. How likely is a sum of 8? Show the reasoning.",
    "Continue this novel: The letter arrived forty years late, and it was addressed to me.",
    "Erkläre den Unterschied zwischen Wetter und Klima.",
    "Rewrite formally, then explain each change: hey, can't make it tmrw, my car died lol",
    "Write a YAML file that configures a web server with two sites.",
    "What is the difference between a patent, a copyright and a trademark?",
    "How do earthquakes happen, and how are they measured?",
    "Write a shell script that backs up a folder and keeps the last seven copies.",
    "A shirt costs 40 after a discount of 20%. What did it cost before? Explain.",
    "Write an advertisement for an umbrella that cannot be lost.",
    "日本の四季について説明してください。",
    "I cannot sleep before exams. What could help?",
    "Extract the dates and places: She left Oslo on 3 May and reached Turin on 9 May.",
    "Is it ever right to break a promise? Discuss.",
    "What happens, step by step, when a browser opens a web page?",
    "Explain ownership and borrowing in Rust, with an example.",
    "All cats in the house are black. Some pets in the house are not black. What follows?",
    "Report the last minute of a football final, as a radio commentator.",
    "Translate into French and Spanish, with notes: We will meet at the station if it rains.",
    "Give a recipe for lentil curry, with quantities.",
    "Write a product review of headphones, with a list of pros and cons.",
    "How did the printing press change Europe?",
};

std::vector<Token> encode_prompt(const Preflight& model, const std::string& text) {
  if (!model.chat_template) return model.tokenizer.encode(text + "\n\n", AddSpecialTokens::kYes);
  const Json messages = Json::array({{{"role", "user"}, {"content", text}}});
  return model.tokenizer.encode(model.chat_template->render(messages, true, Json::object()),
                                AddSpecialTokens::kNo);
}

}  // namespace

std::vector<BuiltInPrompt> built_in_prompts(const Preflight& model, int max_new_tokens) {
  const Model::Limits limits = model.plan.limits();
  std::vector<BuiltInPrompt> prompts;
  for (const std::string text : kPrompts) {
    Request request{.prompt = encode_prompt(model, text),
                    .sampling = {.temperature = 0},
                    .max_new_tokens = max_new_tokens,
                    .continues_text = !model.chat_template};
    validate(request, limits, "the length of a reply to a built-in prompt");
    prompts.push_back({text, std::move(request)});
  }
  return prompts;
}

std::vector<Passage> generate_passages(Engine& engine, const Preflight& model,
                                       std::optional<int> max_tokens) {
  const std::vector<BuiltInPrompt> prompts = built_in_prompts(model, kOwnReplyTokens);
  std::vector<Passage> passages;
  const auto generate = [&](std::size_t count) {
    std::vector<Request> requests;
    for (std::size_t seed = passages.size(); requests.size() < count; ++seed) {
      requests.push_back(prompts[seed % prompts.size()].request);
      requests.back().sampling = {.temperature = 1, .seed = seed};
    }
    Progress progress("generating text", count, "replies");
    const EngineLoad load = run_load(engine, requests, kPrompts.size(), progress);
    load.require_success();
    for (std::size_t i = 0; i < count; ++i) {
      Passage& passage = passages.emplace_back(requests[i].prompt, requests[i].prompt.size());
      passage.tokens.insert(passage.tokens.end(), load.tokens[i].begin(), load.tokens[i].end());
    }
  };

  if (!max_tokens) {
    generate(prompts.size());
    return passages;
  }
  const std::size_t wanted = *max_tokens;
  while (count_scored(passages) < wanted) {
    generate(divide_up(wanted - count_scored(passages), kOwnReplyTokens));
  }
  truncate(passages, wanted);
  return passages;
}

}  // namespace assay
