// For random shapes and configurations, `check` passes exactly when the model runs. What to expect
// is worked out here, with none of the planner's code.

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <set>

#include "plan/draft.h"
#include "support/logits.h"
#include "support/quantized_model.h"

namespace assay::testing {
namespace {

const std::map<std::string, std::set<std::string>> kPartsByName{
    {"q_proj", {"q_proj"}},       {"k_proj", {"k_proj"}},
    {"v_proj", {"v_proj"}},       {"kv_proj", {"k_proj", "v_proj"}},
    {"o_proj", {"o_proj"}},       {"gate_proj", {"gate_proj"}},
    {"up_proj", {"up_proj"}},     {"gate_up_proj", {"gate_proj", "up_proj"}},
    {"down_proj", {"down_proj"}}, {"embed_tokens", {"embed_tokens"}},
    {"lm_head", {"lm_head"}}};

const std::vector<std::string> kBrokenEntries{"{name: qkv_proj, quant_type: none}",
                                              "{name: o_proj, quant_type: w8a9}",
                                              "{name: o_proj, quant_type: vllm-w8a8}",
                                              "{name: o_proj}",
                                              "{quant_type: none}",
                                              "{name: o_proj, quant_type: none, layer_nums: ~}",
                                              "{name: o_proj, quant_type: none, layer_nums: [3]}",
                                              "{name: o_proj, quant_type: none, layer_nums: ['0']}",
                                              "{name: o_proj, quant_type: none, layers: [0]}",
                                              "{name: o_proj, name: q_proj, quant_type: none}",
                                              "{name: lm_head, quant_type: none, layer_nums: [0]}",
                                              "{name: o_proj, quant_type: none",
                                              "o_proj"};

class Scenario {
 public:
  explicit Scenario(unsigned seed) : random_(seed), layers_(between(1, 3)), model_(random_shape()) {
    if (awq_) save_as_awq(model_, 16 << between(0, 3), {"down_proj"});
    options_.model_dir = model_.path();
    options_.cache_tokens = 64;
    if (one_in(3)) options_.data_type = pick<std::string>({"fp16", "bf16", "fp32"});
    if (one_in(3)) options_.llm_kv_type = pick<std::string>({"int8kv", "int4kv"});
    if (options_.llm_kv_type) options_.llm_kv_quant_group_size = between(1, 48);
    choose_methods();
  }

  const ModelOptions& options() const { return options_; }
  const std::string& yaml() const { return yaml_; }
  bool valid() const { return valid_; }

  std::string method_of(const std::string& part, std::optional<std::size_t> layer) const {
    if (stored_as_awq(part)) return "awq";
    if (const auto found = named_.find({part, layer}); found != named_.end()) return found->second;
    const bool whole_model = fallback_ == "q8" || fallback_ == "q4" || fallback_ == "BF16";
    return !awq_ && (layer || whole_model) ? fallback_ : "none";
  }

 private:
  int between(int least, int most) {
    return least + static_cast<int>(random_() % (most - least + 1));
  }
  bool one_in(int count) { return between(1, count) == 1; }
  template <class T>
  T pick(const std::vector<T>& items) {
    return items[random_() % items.size()];
  }

  TinyModel::Settings random_shape() {
    const int kv_heads = between(1, 2);
    return {{"model_type", pick<std::string>({"\"llama\"", "\"qwen2\"", "\"qwen3\""})},
            {"num_hidden_layers", std::to_string(layers_)},
            {"hidden_size", std::to_string(between(1, 200))},
            {"intermediate_size", std::to_string(between(1, 200))},
            {"num_key_value_heads", std::to_string(kv_heads)},
            {"num_attention_heads", std::to_string(kv_heads * between(1, 3))},
            {"head_dim", std::to_string(2 * between(1, 24))},
            {"attention_bias", one_in(2) ? "true" : "false"},
            {"tie_word_embeddings", one_in(2) ? "true" : "false"}};
  }

  bool stored_as_awq(const std::string& part) const {
    return awq_ && part.ends_with("_proj") && part != "down_proj";
  }

  /// Notes the contradictions that need no matrix.
  std::string random_method(bool likely_awq) {
    const std::string name(likely_awq && !one_in(6) ? "awq"
                                                    : methods()[random_() % methods().size()].name);
    if (name == "awq" && !awq_) valid_ = false;
    if (name == "BF16" && options_.data_type.value_or("bf16") != "bf16") valid_ = false;
    return name;
  }

  void add_entry() {
    const auto& [name, parts] = *std::next(kPartsByName.begin(), between(0, 10));
    const std::string method = random_method(stored_as_awq(*parts.begin()));
    std::vector<std::optional<std::size_t>> covered{std::nullopt};
    yaml_ += fmt::format("- name: {}\n  quant_type: {}\n", name, method);
    if (name.ends_with("_proj")) {
      const bool listed = one_in(2);
      std::vector<std::size_t> numbers;
      for (int layer = 0; layer < layers_; ++layer) {
        if (!listed || one_in(2)) numbers.push_back(layer);
      }
      if (listed) yaml_ += fmt::format("  layer_nums: {}\n", numbers);
      covered.assign(numbers.begin(), numbers.end());
    }
    for (const std::string& part : parts) {
      for (const std::optional<std::size_t> layer : covered) named_[{part, layer}] = method;
    }
  }

  void choose_methods() {
    fallback_ = one_in(8) ? "none" : random_method(awq_);
    const int entries = between(0, 5);
    if (entries == 0) {
      options_.quant.type = fallback_;
    } else {
      if (one_in(2)) options_.quant.type = "awq";  // The file replaces it.
      yaml_ = fmt::format("quant_type: {}\nmix_bits:\n", fallback_);
      for (int i = 0; i < entries; ++i) {
        add_entry();
        if (!one_in(15)) continue;
        yaml_ += fmt::format("- {}\n", pick(kBrokenEntries));
        valid_ = false;
      }
      options_.quant.cfg = scratch_.write("mix.yaml", yaml_);
    }

    int left_to_fallback = awq_ ? 6 * layers_ : 0;
    for (const auto& [matrix, method] : named_) {
      if (stored_as_awq(matrix.first)) --left_to_fallback;
      if (stored_as_awq(matrix.first) != (method == "awq")) valid_ = false;
    }
    if (left_to_fallback > 0 && fallback_ != "none" && fallback_ != "awq") valid_ = false;
  }

  std::mt19937 random_;
  int layers_;
  bool awq_ = one_in(4);
  TinyModel model_;
  TempDir scratch_;
  ModelOptions options_;
  std::string yaml_;
  std::string fallback_;
  std::map<std::pair<std::string, std::optional<std::size_t>>, std::string> named_;
  bool valid_ = true;
};

bool runs(const ModelOptions& options) {
  try {
    const std::vector<float> logits = logits_of(make_plan(options));
    return std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); });
  } catch (const InputError&) {
    return false;
  }
}

TEST(Check, PassesExactlyWhenTheModelRuns) {
  constexpr int kScenarios = 300;
  int passed = 0;
  for (int seed = 0; seed < kScenarios; ++seed) {
    const Scenario scenario(seed);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, scenario.yaml()));
    Findings findings;
    const Draft draft = draft_plan(scenario.options(), Purpose::kCheck, findings);
    ASSERT_EQ(findings.faults.empty(), scenario.valid());
    ASSERT_EQ(runs(scenario.options()), scenario.valid());
    if (!scenario.valid()) continue;
    ++passed;
    for (const PlannedMatrix& matrix : draft.plan->matrices()) {
      ASSERT_EQ(matrix.method, scenario.method_of(matrix.weight.part, matrix.weight.layer))
          << matrix.weight.name;
    }
  }
  EXPECT_GT(passed, kScenarios / 3);
  EXPECT_LT(passed, kScenarios * 4 / 5);
}

}  // namespace
}  // namespace assay::testing
