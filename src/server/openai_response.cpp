#include "server/openai_response.h"

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <random>

#include "server/job.h"
#include "server/openai_choice.h"

namespace assay {
namespace {

/// Shaping this many tokens takes longer than handing them to another thread.
constexpr std::size_t kCostlyTokens = 256;

HttpResponse json_response(std::string body, int status = 200) {
  return {status, {{"Content-Type", "application/json"}}, std::move(body)};
}

std::string event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

Json describe_model(std::string_view model, std::int64_t created) {
  return {{"id", model}, {"object", "model"}, {"created", created}, {"owned_by", "assay"}};
}

/// The members that every chunk repeats, written once.
std::string make_header(const OpenAiRequest& request, std::string_view model) {
  const bool chat = request.route == Route::kChat;
  const char* chat_object = request.stream ? "chat.completion.chunk" : "chat.completion";
  thread_local std::mt19937_64 random(std::random_device{}());
  return fmt::format(R"("id":"{}-{:016x}","object":"{}","created":{},"model":{})",
                     chat ? "chatcmpl" : "cmpl", random(), chat ? chat_object : "text_completion",
                     std::time(nullptr), json_text(model));
}

class Completion final : public PendingResponse {
 public:
  Completion(OpenAiRequest request, Engine& engine, std::string_view model, Wake wake)
      : request_(std::move(request)),
        header_(make_header(request_, model)),
        cached_tokens_(request_.choices()),
        job_(request_.choices(), Delivery{request_.stream}, std::move(wake)) {
    writers_.reserve(request_.choices());
    for (int i = 0; i < request_.choices(); ++i) {
      writers_.emplace_back(request_, i, engine.tokenizer());
      job_.submit(engine, request_.engine_request(i));
      if (request_.echo || request_.return_token_ids) {
        unsent_prompt_tokens_ += request_.prompt_of(i).tokens.size();
      }
    }
  }

  bool next_is_costly() const override {
    return job_.backlog() + unsent_prompt_tokens_ > kCostlyTokens;
  }

  HttpResponse next() override {
    Job::Progress progress = job_.take();
    for (const auto& [index, update] : progress.updates) count(index, update);
    return request_.stream ? events(std::move(progress)) : whole(std::move(progress));
  }

 private:
  HttpResponse whole(Job::Progress progress) {
    std::string choices;
    for (auto& [index, update] : progress.updates) {
      if (has_failed(update)) return failure(update);
      if (!choices.empty()) choices += ',';
      choices += json_text(writers_[index].write(std::move(update)));
    }
    return json_response(envelope(choices, usage()));
  }

  HttpResponse events(Job::Progress progress) {
    HttpResponse piece{.continues = !progress.done};
    if (!std::exchange(head_sent_, true)) {
      piece.headers = {{"Content-Type", "text/event-stream"}, {"Cache-Control", "no-cache"}};
    }
    bool failed = false;
    for (auto& [index, update] : progress.updates) {
      failed = has_failed(update);
      if (failed) {
        piece.body += event(failure(update).body);
        break;
      }
      if (!is_news(update)) continue;
      const auto send = [&](const Json& choice) {
        piece.body += event(envelope(json_text(choice), request_.include_usage ? "null" : ""));
      };
      if (const std::optional<Json> opening = writers_[index].opening()) send(*opening);
      send(writers_[index].write(std::move(update)));
    }
    if (progress.done && !failed) {
      if (request_.include_usage) piece.body += event(envelope("", usage()));
      piece.body += event("[DONE]");
    }
    return piece;
  }

  /// Text may be held back for a stop string or the rest of a character.
  bool is_news(const Update& update) const {
    return !update.text.empty() || update.finish || request_.settings.logprobs ||
           request_.return_token_ids;
  }

  static HttpResponse failure(const Update& update) {
    return error_response(500, update.error.empty() ? "the engine has stopped" : update.error);
  }

  std::string envelope(std::string_view choices, std::string_view usage) {
    std::string text = fmt::format(R"({{{},"choices":[{}])", header_, choices);
    if (!usage.empty()) text += fmt::format(R"(,"usage":{})", usage);
    const bool is_first = !std::exchange(envelope_sent_, true);
    if (is_first && request_.route == Route::kChat && request_.return_token_ids) {
      text += R"(,"prompt_token_ids":)" + json_text(request_.prompts.front().tokens);
    }
    text += '}';
    return text;
  }

  void count(int index, const Update& update) {
    completion_tokens_ += std::ssize(update.tokens);
    std::optional<int>& cached = cached_tokens_[index];
    if (!cached && unsent_prompt_tokens_ > 0) {
      unsent_prompt_tokens_ -= request_.prompt_of(index).tokens.size();
    }
    cached = update.cached_tokens;
  }

  /// A prompt counts once, however many choices it has, and as cached only so far as none of them
  /// had to compute it.
  std::string usage() const {
    std::int64_t prompt_tokens = 0;
    std::int64_t cached_tokens = 0;
    for (int first = 0; first < request_.choices(); first += request_.n) {
      prompt_tokens += std::ssize(request_.prompt_of(first).tokens);
      cached_tokens += *std::ranges::min(std::span(cached_tokens_).subspan(first, request_.n));
    }
    return json_text({{"prompt_tokens", prompt_tokens},
                      {"completion_tokens", completion_tokens_},
                      {"total_tokens", prompt_tokens + completion_tokens_},
                      {"prompt_tokens_details", {{"cached_tokens", cached_tokens}}}});
  }

  const OpenAiRequest request_;
  const std::string header_;
  std::vector<ChoiceWriter> writers_;
  std::vector<std::optional<int>> cached_tokens_;  // Per choice, from its first update on.
  std::int64_t completion_tokens_ = 0;
  std::size_t unsent_prompt_tokens_ = 0;
  bool head_sent_ = false;
  bool envelope_sent_ = false;
  Job job_;
};

}  // namespace

std::unique_ptr<PendingResponse> start_completion(OpenAiRequest request, Engine& engine,
                                                  std::string_view model, Wake wake) {
  return std::make_unique<Completion>(std::move(request), engine, model, std::move(wake));
}

HttpResponse model_response(std::string_view model, std::int64_t created) {
  return json_response(json_text(describe_model(model, created)));
}

HttpResponse model_list_response(std::string_view model, std::int64_t created) {
  return json_response(
      json_text({{"object", "list"}, {"data", Json::array({describe_model(model, created)})}}));
}

HttpResponse health_response() { return json_response(R"({"status":"ok"})"); }

HttpResponse error_response(int status, std::string_view message, std::string_view parameter,
                            std::string_view code) {
  const auto or_null = [](std::string_view text) { return text.empty() ? Json() : Json(text); };
  const Json error = {{"message", message},
                      {"type", status < 500 ? "invalid_request_error" : "server_error"},
                      {"param", or_null(parameter)},
                      {"code", or_null(code)}};
  return json_response(json_text({{"error", error}}), status);
}

}  // namespace assay
