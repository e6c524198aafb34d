#include "server/openai_request.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace assay {
namespace {

constexpr int kDefaultCompletionTokens = 16;
constexpr int kMaxChoicesPerPrompt = 128;
constexpr int kMaxChoices = 1024;
constexpr int kMaxStopTokens = 64;

/// OpenAI's, then vLLM's.
const std::vector<Unsupported> kUnsupportedParameters = {
    {"audio"},
    {"function_call", {R"("none")", R"("auto")"}},
    {"functions"},
    {"logit_bias"},
    {"modalities", {R"(["text"])"}},
    {"reasoning_effort"},
    {"response_format", {R"({"type":"text"})"}},
    {"suffix"},
    {"tool_choice", {R"("none")", R"("auto")"}},
    {"tools"},
    {"verbosity", {R"("medium")"}},
    {"bad_words"},
    {"continue_final_message", {"false"}},
    {"echo", {"false"}},  // In a chat.
    {"include_stop_str_in_output", {"false"}},
    {"length_penalty", {"1"}},
    {"min_tokens", {"0"}},
    {"priority", {"0"}},
    {"use_beam_search", {"false"}},
};

/// Clients send an earlier reply back with these left empty.
const std::vector<Unsupported> kUnsupportedInMessage = {
    {"annotations"},       {"audio"},   {"function_call"}, {"reasoning"},
    {"reasoning_content"}, {"refusal"}, {"tool_calls"},
};

const std::vector<Unsupported> kUnsupportedStreamOptions = {{"continuous_usage_stats", {"false"}}};

/// MurmurHash3's finalizer. It maps 0 to 0, so a prompt's first choice has the request's own seed.
std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 33)) * 0xff51afd7ed558ccd;
  bits = (bits ^ (bits >> 33)) * 0xc4ceb9fe1a85ec53;
  return bits ^ (bits >> 33);
}

/// Any integer of 64 bits, signed or not.
std::uint64_t read_seed(const Field& field) {
  constexpr double kLastExactInteger = 0x1p53;
  if (field.json().is_number_integer()) return field.json().get<std::uint64_t>();
  const double value = field.json().is_number() ? field.number() : std::nan("");
  if (value != std::floor(value) || std::abs(value) > kLastExactInteger) {
    field.expected("an integer of at most 64 bits");
  }
  return static_cast<std::int64_t>(value);
}

std::vector<Token> read_tokens(const Field& list, int most = Field::kAny) {
  std::vector<Token> tokens;
  for (const Field& id : list.items(most)) tokens.push_back(id.integer(0));
  return tokens;
}

std::vector<std::string> read_stops(const Field& field) {
  std::vector<std::string> stops;
  if (field.is_array()) {
    for (const Field& stop : field.items(kMaxStopStrings)) stops.push_back(stop.text());
  } else if (!field.text().empty()) {
    stops.push_back(field.text());
  }
  return stops;
}

std::string read_content(const Field& content) {
  if (content.is_text()) return content.text();
  if (!content.is_array()) content.expected("a string or an array of text parts");
  std::string text;
  const char* separator = "";
  for (const Field& element : content.items()) {
    Fields part(element);
    const Field type = part.require("type");
    if (type.text() != "text") type.expected(R"("text", the only supported kind of content)");
    text += std::exchange(separator, "\n") + part.require("text").text();
    part.refuse_rest();
  }
  return text;
}

/// In the form that chat templates are written for.
Json read_message(const Field& element) {
  Fields fields(element);
  const Field role = fields.require("role");
  const std::string name = role.text() == "developer" ? "system" : role.text();
  if (name != "system" && name != "user" && name != "assistant") {
    role.expected("system, developer, user or assistant");
  }
  Json message = Json::object();
  message["role"] = name;
  if (const auto author = fields.find("name")) message["name"] = author->text();
  // A tool call has no content, and is the better thing to name.
  fields.ignore({"content"});
  fields.refuse_rest(kUnsupportedInMessage);
  message["content"] = read_content(fields.require("content"));
  return message;
}

class Parser {
 public:
  Parser(Json body, const Engine& engine, const ServedModel& model)
      : fields_(Field(std::move(body), "")), engine_(engine), model_(model) {}

  OpenAiRequest parse(Route route) && {
    if (const auto name = fields_.find("model"); name && name->text() != model_.name) {
      throw UnknownModel(name->text(), model_.name);
    }
    request_.route = route;
    read_sampling();
    read_ending();
    read_delivery();
    fields_.ignore({"metadata", "parallel_tool_calls", "prediction", "prompt_cache_key",
                    "prompt_cache_retention", "request_id", "safety_identifier", "service_tier",
                    "store", "user"});
    if (route == Route::kChat) {
      read_chat();
    } else {
      read_completion();
    }
    return std::move(request_);
  }

 private:
  /// The engine checks the ranges.
  void read_sampling() {
    Sampling& sampling = request_.settings.sampling = engine_.default_sampling();
    fields_.read("temperature", sampling.temperature);
    fields_.read("top_p", sampling.top_p);
    fields_.read("min_p", sampling.min_p);
    fields_.read("presence_penalty", sampling.presence_penalty);
    fields_.read("frequency_penalty", sampling.frequency_penalty);
    fields_.read("repetition_penalty", sampling.repetition_penalty);
    if (const auto k = fields_.find("top_k")) sampling.top_k = std::max(0, k->integer(-1));
    if (const auto seed = fields_.find("seed")) seed_ = read_seed(*seed);
    if (const auto n = fields_.find("n")) request_.n = n->integer(1, kMaxChoicesPerPrompt);
    if (const auto best = fields_.find("best_of"); best && best->integer(1) != request_.n) {
      best->reject("is not supported; remove it or make it equal to n");
    }
  }

  void read_ending() {
    Request& settings = request_.settings;
    if (const auto most = fields_.find("max_tokens")) {
      settings.max_new_tokens = most->integer(0);
    }
    if (const auto stop = fields_.find("stop")) settings.stop = read_stops(*stop);
    if (const auto ids = fields_.find("stop_token_ids")) {
      settings.stop_tokens = read_tokens(*ids, kMaxStopTokens);
    }
    fields_.read("ignore_eos", settings.ignore_eos);
  }

  void read_delivery() {
    fields_.read("skip_special_tokens", request_.settings.skip_special_tokens);
    fields_.read("return_token_ids", request_.return_token_ids);
    fields_.read("stream", request_.stream);
    if (const auto field = fields_.find("stream_options")) {
      Fields options(*field);
      options.read("include_usage", request_.include_usage);
      options.ignore({"include_obfuscation"});
      options.refuse_rest(kUnsupportedStreamOptions);
    }
  }

  AddSpecialTokens read_add_special_tokens(bool add) {
    fields_.read("add_special_tokens", add);
    return AddSpecialTokens{add};
  }

  void read_completion() {
    Request& settings = request_.settings;
    settings.max_new_tokens = settings.max_new_tokens.value_or(kDefaultCompletionTokens);
    if (const auto count = fields_.find("logprobs")) {
      settings.logprobs = count->integer(0, kMaxAlternatives);
    }
    fields_.read("echo", request_.echo);
    settings.score_prompt = request_.echo && settings.logprobs;
    const AddSpecialTokens add_special = read_add_special_tokens(true);
    const Field prompt = fields_.require("prompt");
    fields_.refuse_rest(kUnsupportedParameters);

    const auto add = [&](const Field& one) {
      if (one.is_array()) return add_prompt({read_tokens(one)});
      if (!one.is_text()) one.expected("a string or an array of token ids");
      add_prompt({engine_.tokenizer().encode(one.text(), add_special),
                  request_.echo ? std::optional(one.text()) : std::nullopt});
    };
    const Json& given = prompt.json();
    if (given.is_array() && !given.empty() && !given.front().is_number()) {
      for (const Field& one : prompt.items(kMaxChoices / request_.n)) add(one);
    } else {
      add(prompt);
    }
  }

  void read_chat() {
    Request& settings = request_.settings;
    settings.continues_text = false;
    if (const auto field = fields_.find("max_completion_tokens")) {
      const int most = field->integer(0);
      if (settings.max_new_tokens.value_or(most) != most) {
        field->reject("differs from max_tokens; send one of the two");
      }
      settings.max_new_tokens = most;
    }
    if (const auto wanted = fields_.find("logprobs"); wanted && wanted->flag()) {
      settings.logprobs = 0;
    }
    if (const auto field = fields_.find("top_logprobs")) {
      const int count = field->integer(0, kMaxAlternatives);
      if (count > 0 && !settings.logprobs) field->reject("needs logprobs set to true");
      if (settings.logprobs) settings.logprobs = count;
    }
    bool add_generation_prompt = true;
    fields_.read("add_generation_prompt", add_generation_prompt);
    const Json no_variables = Json::object();
    const std::optional<Field> variables = fields_.find("chat_template_kwargs");
    if (variables && !variables->is_object()) variables->expected("an object");
    const AddSpecialTokens add_special = read_add_special_tokens(false);  // Templates write BOS.
    const Field list = fields_.require("messages");
    fields_.refuse_rest(kUnsupportedParameters);

    Json messages = Json::array();
    for (const Field& message : list.items()) messages.push_back(read_message(message));
    if (messages.empty()) list.reject("is empty; send at least one message");
    if (!model_.chat_template) refuse("{} has no chat template; use /v1/completions", model_.name);
    const std::string text = model_.chat_template->render(
        messages, add_generation_prompt, variables ? variables->json() : no_variables);
    add_prompt({engine_.tokenizer().encode(text, add_special)});
  }

  /// A prompt's choices differ only in their seeds, so one of them stands for all.
  void add_prompt(Prompt prompt) {
    prompt.seed = seed_ ? *seed_ : engine_.default_sampling().seed;
    request_.prompts.push_back(std::move(prompt));
    try {
      engine_.validate(request_.engine_request(request_.choices() - 1));
    } catch (const InputError& error) {
      if (request_.prompts.size() == 1) throw;
      throw FieldError("", fmt::format("prompt[{}]", request_.prompts.size() - 1), error.what());
    }
  }

  Fields fields_;
  const Engine& engine_;
  const ServedModel& model_;
  OpenAiRequest request_;
  std::optional<std::uint64_t> seed_;
};

}  // namespace

UnknownModel::UnknownModel(std::string_view asked, std::string_view served)
    : FieldError("", "model", fmt::format("{:.200?} is not served here; use {:?}", asked, served)) {
}

Request OpenAiRequest::engine_request(int choice) const {
  Request request = settings;
  request.prompt = prompt_of(choice).tokens;
  request.sampling.seed = prompt_of(choice).seed ^ scramble(choice % n);
  return request;
}

OpenAiRequest parse_openai_request(Route route, std::string_view body, const Engine& engine,
                                   const ServedModel& model) {
  return Parser(parse_json_object(body, "request body"), engine, model).parse(route);
}

}  // namespace assay
