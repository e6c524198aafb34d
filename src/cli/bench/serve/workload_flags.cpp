#include "cli/bench/serve/workload_flags.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "text/chat_template.h"

namespace assay::cli::bench_serve {
namespace {

constexpr int kDefaultPrefixes = 10;

std::pair<double, double> parse_range_ratios(const std::string& text) {
  const auto checked = [](double ratio) {
    const bool within = ratio >= 0 && ratio < 1;  // False for NaN.
    if (!within) refuse("{} is not at least 0 and less than 1", ratio);
    return ratio;
  };
  if (!text.starts_with('{')) {
    const double ratio = checked(parse_number<double>(text));
    return {ratio, ratio};
  }
  const Field ratios = Field::parse(text, "value");
  return {checked(ratios["input"].number()), checked(ratios["output"].number())};
}

}  // namespace

void WorkloadFlags::declare(Flags& flags) {
  const auto size = [&](const char* dataset, const std::string& names, std::optional<int>& target,
                        int least, const char* help) {
    flags.bounded(names, target, least, serving::kMostTokens, help);
    sizes_.push_back({dataset, "--" + names.substr(0, names.find(',')), &target});
  };
  flags.choice("dataset-name", name_, {"random", "prefix_repetition", "sharegpt", "custom"},
               "Default: random");
  flags.optional("dataset-path", path_, "The file of sharegpt or custom");
  flags.bounded("num-prompts", count_, -1, 10'000'000, "Default: 1000; -1 is all of a file");
  flags.bounded("output-len", output_, 1, serving::kMostTokens, "For any dataset");
  flags.excluded_by("output-len", "both set the length of a reply", [&] {
    size("random", "random-output-len", random_output_, 1, "Default: 128");
    size("prefix_repetition", "prefix-repetition-output-len", repetition_output_, 1,
         "Default: 128");
    size("sharegpt", "sharegpt-output-len", sharegpt_output_, 1, "Default: that of each reply");
    size("custom", "custom-output-len", custom_output_, -1,
         "Default: 256; -1 takes each line's output_tokens");
  });
  size("random", "random-input-len,input-len", random_input_, 0, "Default: 1024");
  size("random", "random-prefix-len", random_prefix_, 0, "More, shared by all (default: 0)");
  flags.parsed(
      "random-range-ratio",
      [this](const std::string& text) { range_ratios_ = parse_range_ratios(text); },
      R"(Lengths vary by this share (default: 0); or {"input": A, "output": B})", "NUMBER");
  size("prefix_repetition", "prefix-repetition-prefix-len", prefix_, 0, "Default: 256");
  size("prefix_repetition", "prefix-repetition-suffix-len", suffix_, 0, "Default: 256");
  size("prefix_repetition", "prefix-repetition-num-prefixes", prefixes_, 1, "Default: 10");
  flags.toggle("disable-shuffle", keeps_order_, "Keep the prompts in order");
  flags.toggle("no-oversample", never_repeats_, "Do not repeat prompts of a file that has too few");
  flags.toggle("skip-chat-template", skips_template_, "Send custom prompts as they are");
  flags.excluded_by("skip-chat-template", "no template is applied", [&] {
    flags.parsed(
        "chat-template-kwargs",
        [this](const std::string& text) { template_variables_ = Field::parse(text, "value"); },
        "Template variables for custom prompts", "JSON");
  });
}

std::optional<int> WorkloadFlags::output_length() const {
  for (const auto& length :
       {output_, random_output_, repetition_output_, sharegpt_output_, custom_output_}) {
    if (length) return length;
  }
  return std::nullopt;
}

void WorkloadFlags::check(bool is_chat) const {
  Faults faults;
  const auto belongs = [&](bool given, std::string_view flag, bool applies, std::string_view to) {
    if (given && !applies) faults.add("{}: applies to --dataset-name {}, not {}", flag, to, name_);
  };
  for (const Size& size : sizes_) {
    belongs(size.value->has_value(), size.flag, name_ == size.dataset, size.dataset);
  }
  belongs(range_ratios_.has_value(), "--random-range-ratio", name_ == "random", "random");
  belongs(path_.has_value(), "--dataset-path", has_file(), "sharegpt or custom");
  belongs(count_ <= 0, fmt::format("--num-prompts {}", count_), has_file(), "sharegpt or custom");
  belongs(template_variables_.has_value(), "--chat-template-kwargs", name_ == "custom", "custom");

  if (has_file() && !path_) faults.add("--dataset-name {} needs --dataset-path", name_);
  if (custom_output_ == 0) faults.add("--custom-output-len: give a length, or -1");
  if (is_chat && template_variables_) {
    faults.add(R"(--chat-template-kwargs: the server applies the template to a chat; use )"
               R"(--extra-body '{{"chat_template_kwargs": ...}}')");
  }
  if (is_chat && skips_template_) {
    faults.add("--skip-chat-template: the server applies the template to a chat; remove it");
  }
  if (const int prefixes = prefixes_.value_or(kDefaultPrefixes);
      name_ == "prefix_repetition" && count_ < prefixes) {
    faults.add("--num-prompts: {} cannot use {} prefixes; lower --prefix-repetition-num-prefixes",
               count_, prefixes);
  }
  faults.refuse_if_any();
}

void WorkloadFlags::prepare(bool is_chat) {
  check(is_chat);
  skips_template_ = skips_template_ || is_chat || name_ != "custom";
  if (name_ == "sharegpt") dataset_ = serving::Dataset::read_sharegpt(*path_, output_length());
  if (name_ == "custom") {
    const int length = output_length().value_or(256);
    dataset_ =
        serving::Dataset::read_custom(*path_, length < 0 ? std::nullopt : std::optional(length));
  }
}

serving::SyntheticShape WorkloadFlags::shape(const Tokenizer& tokenizer) const {
  const int output = output_length().value_or(128);
  if (name_ == "prefix_repetition") {
    return {.prefixes = prefixes_.value_or(kDefaultPrefixes),
            .prefix_length = prefix_.value_or(256),
            .input_length = suffix_.value_or(256),
            .output_length = output};
  }
  const auto [input_ratio, output_ratio] = range_ratios_.value_or(std::pair(0.0, 0.0));
  return {
      .prefix_length = random_prefix_.value_or(0),
      .input_length = std::max(0, random_input_.value_or(1024) - serving::added_tokens(tokenizer)),
      .output_length = output,
      .input_ratio = input_ratio,
      .output_ratio = output_ratio};
}

void WorkloadFlags::apply_chat_template(const std::filesystem::path& folder) {
  const std::optional<ChatTemplate> chat = ChatTemplate::load(folder);
  if (!chat) refuse("the tokenizer has no chat template; give --skip-chat-template");
  const Json variables = template_variables_ ? template_variables_->json() : Json::object();
  for (serving::Dataset::Row& row : dataset_.rows) {
    const Json message{{"role", "user"}, {"content", row.prompt}};
    row.prompt = chat->render(Json::array({message}), /*add_generation_prompt=*/true, variables);
  }
}

std::vector<serving::Query> WorkloadFlags::queries(const Tokenizer& tokenizer,
                                                   const std::filesystem::path& folder,
                                                   std::mt19937_64& random) {
  if (!has_file()) {
    auto queries = serving::synthetic_queries(shape(tokenizer), count_, tokenizer, random);
    if (!keeps_order_) std::ranges::shuffle(queries, random);
    return queries;
  }
  if (!keeps_order_) std::ranges::shuffle(dataset_.rows, random);
  if (!skips_template_) apply_chat_template(folder);
  auto queries = dataset_.queries(count_ > 0 ? count_ : dataset_.rows.size(), tokenizer);
  if (count_ > 0 && !never_repeats_) serving::oversample(queries, count_, random);
  return queries;
}

}  // namespace assay::cli::bench_serve
