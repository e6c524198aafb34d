#include "cli/bench/serve/load_flags.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace assay::cli::bench_serve {
namespace {

constexpr int kMillion = 1'000'000;

}  // namespace

std::pair<std::string, std::string> split_pair(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == text.npos) refuse("write each as KEY=VALUE");
  return {text.substr(0, equals), text.substr(equals + 1)};
}

void LoadFlags::declare(Flags& flags) {
  declare_target(flags);
  declare_traffic(flags);
  declare_parameters(flags);
}

void LoadFlags::declare_target(Flags& flags) {
  flags.choice("backend", backend_, {"openai", "vllm", "openai-chat"},
               "The first two use completions (default: openai)");
  // The usual refusal of a repeated flag would show the URL's credentials.
  const auto set_base_url = [this](const std::string& url) {
    if (std::exchange(base_url_, url)) refuse("given twice; keep one");
    require_http_url(url);
  };
  flags.each("base-url", set_base_url, "The server, such as https://example.org");
  flags.excluded_by("base-url", "the URL holds the host and the port", [&] {
    flags.optional("host", host_, "Default: 127.0.0.1");
    flags.bounded("port", port_, 1, 65535, "Default: 8000");
  });
  flags.optional("endpoint", path_, "Default: /v1/completions, or /v1/chat/completions");
  const auto add_header = [this](const std::string& text) {
    const auto [name, value] = split_pair(text);
    given_.endpoint.add_header(name, value);
  };
  flags.words("header", add_header, "Sent with each request, as is OPENAI_API_KEY", "KEY=VALUE");
  flags.toggle("insecure", given_.endpoint.insecure, "Take any TLS certificate");
  flags.optional("model", model_, "Default: the first that the server lists");
  flags.optional("served-model-name", served_name_, "What requests call it (default: --model)");
  const auto set_id_prefix = [this](const std::string& prefix) {
    Endpoint().add_header("X-Request-Id", prefix + "0");  // Refuses what a header cannot hold.
    id_prefix_ = prefix;
  };
  flags.parsed("request-id-prefix", set_id_prefix, "Starts each X-Request-Id (default: random)");
  flags.bounded("ready-check-timeout-sec", given_.ready_timeout, 0, kMillion,
                "Wait this long for a trial request to succeed (default: 0, no trial)");
  flags.real("request-timeout-sec", given_.endpoint.timeout, 0.001, kMillion,
             "A longer request fails (default: 6 hours)");
}

void LoadFlags::declare_traffic(Flags& flags) {
  flags.excluded_by("ramp-up-strategy", "the ramp sets the rate", [&] {
    flags.real("request-rate", given_.arrivals.rate, 1e-6, INFINITY,
               "Requests per second (default: inf, all at once)");
  });
  flags.real("burstiness", given_.arrivals.burstiness, 0.001, INFINITY,
             "1 (the default) is Poisson, less is burstier, inf is even");
  flags.choice("ramp-up-strategy", ramp_strategy_, {"linear", "exponential"},
               "Raise the rate from the first request to the last");
  flags.bounded("ramp-up-start-rps", ramp_start_, 1, kMillion, "The first rate");
  flags.bounded("ramp-up-end-rps", ramp_end_, 1, kMillion, "The last rate");
  flags.bounded("max-concurrency", given_.concurrency, 1, kMillion,
                "The most requests open at once (default: no limit)");
  flags.bounded("num-warmups", given_.warmups, 0, kMillion,
                "Send the first prompt this often before measuring (default: 0)");
  flags.toggle("disable-tqdm", given_.quiet, "Show no progress while sending");
}

void LoadFlags::declare_parameters(Flags& flags) {
  const auto sampling = [&](const char* name, double low, double high) {
    flags.real(name, sampling_[name], low, high, "Sent only if given");
  };
  sampling("temperature", 0, kMillion);
  sampling("top_p", 0, 1);
  flags.bounded("top_k", top_k_, -1, Field::kAny, "Sent only if given");
  sampling("min_p", 0, 1);
  sampling("frequency_penalty", -2, 2);
  sampling("presence_penalty", -2, 2);
  sampling("repetition_penalty", 0, kMillion);
  flags.bounded("logprobs", given_.logprobs, 0, kMillion, "Ask for this many for each token");
  flags.toggle("ignore-eos", given_.ignore_eos, "Always on for the random dataset");
  flags.parsed(
      "extra-body", [this](const std::string& text) { extra_body_ = Field::parse(text, "value"); },
      "Merged into each request; null removes a key", "JSON");
}

std::string LoadFlags::url_of(const std::string& path) const {
  std::string host = host_.value_or("127.0.0.1");
  if (std::ranges::count(host, ':') > 1 && !host.starts_with('[')) host = "[" + host + "]";
  const std::string base = base_url_.value_or(fmt::format("http://{}:{}", host, port_));
  const std::size_t query = std::min(base.find('?'), base.size());
  std::string root = base.substr(0, query);
  while (root.ends_with('/')) root.pop_back();
  // OpenAI's clients take a base URL that ends in /v1.
  if (root.ends_with("/v1") && path.starts_with("/v1/")) root.resize(root.size() - 3);
  return root + path + base.substr(query);
}

Endpoint LoadFlags::endpoint() const {
  const std::string path = path_.value_or(is_chat() ? "/v1/chat/completions" : "/v1/completions");
  if (!path.starts_with('/')) refuse("--endpoint: give a path that starts with /");
  if (path.ends_with("/completions") && path.ends_with("/chat/completions") != is_chat()) {
    refuse("--endpoint: this route needs --backend {}", is_chat() ? "openai" : "openai-chat");
  }
  if (host_ && host_->contains('/')) refuse("--host: give a URL as --base-url");

  Endpoint endpoint = given_.endpoint;
  endpoint.url = url_of(path);
  endpoint.api = is_chat() ? Endpoint::Api::kChat : Endpoint::Api::kCompletions;
  endpoint.requires_tokens = true;
  require_http_url(endpoint.url);
  endpoint.add_api_key();
  return endpoint;
}

serving::Arrivals LoadFlags::arrivals() const {
  serving::Arrivals arrivals = given_.arrivals;
  if (!ramp_strategy_.empty() || ramp_start_ || ramp_end_) {
    if (ramp_strategy_.empty() || !ramp_start_ || !ramp_end_) {
      refuse("give all of --ramp-up-strategy, --ramp-up-start-rps and --ramp-up-end-rps, or none");
    }
    if (*ramp_start_ > *ramp_end_) refuse("--ramp-up-start-rps: must not exceed the end rate");
    arrivals.ramp = {ramp_strategy_ == "exponential", *ramp_start_, *ramp_end_};
  } else if (std::isinf(arrivals.rate) && arrivals.burstiness != 1) {
    spdlog::warn("--burstiness has no effect without --request-rate");
  }
  return arrivals;
}

serving::Benchmark LoadFlags::benchmark() const {
  serving::Benchmark benchmark = given_;
  independently([&] { benchmark.endpoint = endpoint(); }, [&] { benchmark.arrivals = arrivals(); });
  benchmark.id_prefix = id_prefix_.value_or(fmt::format("bench-{:08x}-", std::random_device()()));

  Json sampling = Json::object();
  for (const auto& [name, value] : sampling_) {
    if (value) sampling[name] = *value;
  }
  if (top_k_) sampling["top_k"] = *top_k_;
  benchmark.body_patches.emplace_back(std::move(sampling), "");
  if (extra_body_) benchmark.body_patches.push_back(*extra_body_);
  return benchmark;
}

ListedModel LoadFlags::model(const serving::Benchmark& benchmark) const {
  if (model_ || served_name_) {
    return {served_name_ ? *served_name_ : *model_, model_ ? *model_ : *served_name_};
  }
  Endpoint models = benchmark.endpoint;
  models.url = url_of("/v1/models");
  return serving::await_model(models, benchmark.ready_timeout);
}

}  // namespace assay::cli::bench_serve
