#include "models/decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "models/weight_loader.h"

namespace assay {
namespace {

using Output = LinearSpec::Output;
using Role = WeightSpec::Role;

const std::string kEmbedding = "model.embed_tokens";
const std::string kFinalNorm = "model.norm";
const std::string kHead = "lm_head";

/// The checkpoint's names for one layer's modules.
struct LayerNames {
  explicit LayerNames(std::size_t layer) : prefix(fmt::format("model.layers.{}.", layer)) {}

  std::string prefix;
  std::string attention_norm = prefix + "input_layernorm";
  std::string attention = prefix + "self_attn";
  std::string qkv = prefix + "self_attn.qkv_proj";
  std::string query = prefix + "self_attn.q_proj";
  std::string key = prefix + "self_attn.k_proj";
  std::string value = prefix + "self_attn.v_proj";
  std::string query_norm = prefix + "self_attn.q_norm";
  std::string key_norm = prefix + "self_attn.k_norm";
  std::string output = prefix + "self_attn.o_proj";
  std::string mlp_norm = prefix + "post_attention_layernorm";
  std::string gate_up = prefix + "mlp.gate_up_proj";
  std::string gate = prefix + "mlp.gate_proj";
  std::string up = prefix + "mlp.up_proj";
  std::string down = prefix + "mlp.down_proj";
};

struct Layer {
  std::unique_ptr<Linear> qkv;
  std::unique_ptr<Linear> output;
  std::unique_ptr<Linear> gate_up;
  std::unique_ptr<Linear> down;
};

/// Each query head's output is a mean of its key-value head's values.
std::vector<float> per_query_head(std::span<const float> values, const AttentionShape& shape) {
  std::vector<float> repeated;
  for (std::size_t head = 0; head < shape.query_heads; ++head) {
    const auto own =
        values.subspan(head / shape.queries_per_kv_head() * shape.head_width, shape.head_width);
    repeated.insert(repeated.end(), own.begin(), own.end());
  }
  return repeated;
}

Layer load_layer(const DecoderConfig& config, const LayerNames& names, const WeightLoader& loader,
                 Backend& backend) {
  const RmsNorm attention_norm = loader.norm(names.attention_norm, config.norm_epsilon);
  const RmsNorm mlp_norm = loader.norm(names.mlp_norm, config.norm_epsilon);
  const auto attended = [&] {
    return per_query_head(loader.output_magnitudes(names.value, attention_norm.gain),
                          config.attention);
  };
  const auto gated = [&] {
    std::vector<float> product = loader.output_magnitudes(names.gate, mlp_norm.gain);
    std::ranges::transform(product, loader.output_magnitudes(names.up, mlp_norm.gain),
                           product.begin(), std::multiplies());
    return product;
  };

  Layer layer;
  layer.qkv = backend.load(
      {attention_norm,
       loader.parts({names.query, names.key, names.value}, [&] { return attention_norm.gain; }),
       Output::kConcatenate});
  layer.output = backend.load({{}, loader.parts({names.output}, attended), Output::kAccumulate});
  layer.gate_up =
      backend.load({mlp_norm, loader.parts({names.gate, names.up}, [&] { return mlp_norm.gain; }),
                    Output::kSwiglu});
  layer.down = backend.load({{}, loader.parts({names.down}, gated), Output::kAccumulate});
  return layer;
}

std::vector<int> output_rows(const Batch& batch) {
  std::vector<int> rows;
  for (int end = 0; const Segment& segment : batch.segments) {
    end += segment.tokens;
    rows.append_range(std::views::iota(end - segment.outputs, end));
  }
  return rows;
}

class Decoder final : public Model {
 public:
  Decoder(DecoderConfig config, const WeightLoader& loader, std::unique_ptr<Backend> backend,
          const CacheSpec& cache)
      : config_(std::move(config)),
        cache_pages_(static_cast<int>(cache.pages)),
        backend_(std::move(backend)) {
    // The largest matrix goes first, while there is room for its temporary copies. It is not
    // balanced: the final norm's gain says little about its input.
    head_ = backend_->load({loader.norm(kFinalNorm, config_.norm_epsilon), loader.parts({kHead})});
    embedding_ =
        loader.tied(kEmbedding, kHead) ? head_ : backend_->load({{}, loader.parts({kEmbedding})});
    loader.release();

    AttentionSpec attention{config_.attention, config_.rope_frequencies, {}, cache};
    for (std::size_t index = 0; index < config_.attention.layers; ++index) {
      const LayerNames names(index);
      layers_.push_back(load_layer(config_, names, loader, *backend_));
      if (config_.head_norms) {
        attention.head_norms.push_back({loader.norm(names.query_norm, config_.norm_epsilon),
                                        loader.norm(names.key_norm, config_.norm_epsilon)});
      }
      loader.release();
    }
    if (cache.format && cache.format->group == CacheFormat::kStatic) {
      attention.cache_scales = loader.cache_scales();
    }
    attention_ = backend_->load(std::move(attention));
  }

  Limits limits() const override {
    return {static_cast<int>(config_.vocabulary), config_.context, cache_pages_};
  }

  void forward(const Batch& batch) override {
    const AttentionShape& shape = config_.attention;
    hidden_ = hidden_buffer_->shaped(batch.tokens.size(), config_.hidden);
    embedding_->look_up(batch.tokens, hidden_);

    for (std::size_t index = 0; index < layers_.size(); ++index) {
      const Layer& layer = layers_[index];
      const Rows qkv =
          qkv_buffer_->shaped(hidden_.count, shape.query_width() + 2 * shape.kv_width());
      layer.qkv->apply(hidden_, qkv);

      // After the last layer's keys and values, only tokens with logits matter.
      const bool last = index + 1 == layers_.size();
      if (last) keep_only(output_rows(batch));
      const Rows attended = inner_buffer_->shaped(hidden_.count, shape.query_width());
      attention_->apply(index, batch, qkv,
                        last ? Attention::Queries::kOutputs : Attention::Queries::kAll, attended);
      layer.output->apply(attended, hidden_);

      const Rows gated = inner_buffer_->shaped(hidden_.count, config_.intermediate);
      layer.gate_up->apply(hidden_, gated);
      layer.down->apply(gated, hidden_);
    }
    backend_->submit();
  }

  std::span<float> logits(int first, int count) override {
    return backend_->read(apply_head(first, count));
  }

  std::span<const Token> likeliest(int first, int count) override {
    if (!backend_->is_remote()) return {};
    return backend_->find_largest(apply_head(first, count));
  }

  void copy_page(PageId from, PageId to) override { attention_->copy_page(from, to); }

 private:
  void keep_only(std::span<const int> rows) {
    if (rows.size() == hidden_.count) return;
    const Rows all = std::exchange(hidden_, kept_buffer_->shaped(rows.size(), config_.hidden));
    backend_->gather(all, rows, hidden_);
  }

  Rows apply_head(int first, int count) {
    const Rows logits = logits_buffer_->shaped(count, config_.vocabulary);
    head_->apply(hidden_.slice(first, count), logits);
    return logits;
  }

  DecoderConfig config_;
  int cache_pages_;
  std::unique_ptr<Backend> backend_;
  std::shared_ptr<Linear> embedding_;
  std::vector<Layer> layers_;
  std::unique_ptr<Attention> attention_;
  std::shared_ptr<Linear> head_;

  std::unique_ptr<RowBuffer> hidden_buffer_ = backend_->make_buffer();
  std::unique_ptr<RowBuffer> kept_buffer_ = backend_->make_buffer();
  std::unique_ptr<RowBuffer> qkv_buffer_ = backend_->make_buffer();
  std::unique_ptr<RowBuffer> inner_buffer_ = backend_->make_buffer();
  std::unique_ptr<RowBuffer> logits_buffer_ = backend_->make_buffer();
  Rows hidden_;  ///< The residual stream; after forward(), the outputs' rows of it.
};

class DecoderArchitecture final : public Architecture {
 public:
  explicit DecoderArchitecture(DecoderConfig config) : config_(std::move(config)) {}

  std::vector<WeightSpec> weights() const override {
    const AttentionShape& shape = config_.attention;
    const std::size_t hidden = config_.hidden;
    std::vector<WeightSpec> specs;
    const auto norm = [&](const std::string& module, std::size_t width) {
      specs.push_back({module + ".weight", Role::kVector, {width}});
    };
    std::optional<std::size_t> layer;
    std::optional<WeightSpec::Stack> stack;  // Takes the matrices that follow until it is full.
    const auto matrix = [&](const std::string& module, std::size_t rows, std::size_t columns,
                            bool bias, const char* fused = nullptr) {
      const std::string part = module.substr(module.rfind('.') + 1);
      specs.push_back({.name = module + ".weight",
                       .role = layer ? Role::kLayer : Role::kVocabulary,
                       .shape = {rows, columns},
                       .part = part,
                       .fused = fused ? fused : part,
                       .layer = layer,
                       .stack = stack,
                       .has_bias = bias});
      if (bias) {
        specs.push_back(
            {.name = module + ".bias", .role = Role::kVector, .shape = {rows}, .stack = stack});
      }
      if (stack) stack->first_row += rows;
      if (stack && stack->first_row == stack->rows) stack.reset();
    };

    matrix(kEmbedding, config_.vocabulary, hidden, false);
    for (std::size_t index = 0; index < shape.layers; ++index) {
      const LayerNames names(index);
      layer = index;
      norm(names.attention_norm, hidden);
      stack = {names.qkv, shape.query_width() + 2 * shape.kv_width()};
      matrix(names.query, shape.query_width(), hidden, config_.qkv_bias);
      matrix(names.key, shape.kv_width(), hidden, config_.qkv_bias, "kv_proj");
      matrix(names.value, shape.kv_width(), hidden, config_.qkv_bias, "kv_proj");
      if (config_.head_norms) {
        norm(names.query_norm, shape.head_width);
        norm(names.key_norm, shape.head_width);
      }
      matrix(names.output, hidden, shape.query_width(), config_.output_bias);
      norm(names.mlp_norm, hidden);
      stack = {names.gate_up, 2 * config_.intermediate};
      matrix(names.gate, config_.intermediate, hidden, config_.mlp_bias, "gate_up_proj");
      matrix(names.up, config_.intermediate, hidden, config_.mlp_bias, "gate_up_proj");
      matrix(names.down, hidden, config_.intermediate, config_.mlp_bias);
    }
    layer.reset();
    norm(kFinalNorm, hidden);
    matrix(kHead, config_.vocabulary, hidden, false);
    if (config_.tied_head) {
      specs.back().tied_to = specs.front().name;
      specs.front().tied_to = specs.back().name;
    }
    return specs;
  }

  AttentionShape attention() const override { return config_.attention; }
  std::vector<std::string> attention_modules() const override {
    std::vector<std::string> modules(config_.attention.layers);
    for (std::size_t i = 0; i < modules.size(); ++i) modules[i] = LayerNames(i).attention;
    return modules;
  }
  int vocabulary() const override { return static_cast<int>(config_.vocabulary); }
  int context() const override { return config_.context; }

  std::unique_ptr<Model> load(const WeightLoader& loader, std::unique_ptr<Backend> backend,
                              const CacheSpec& cache) const override {
    return std::make_unique<Decoder>(config_, loader, std::move(backend), cache);
  }

 private:
  DecoderConfig config_;
};

}  // namespace

std::unique_ptr<const Architecture> decoder_architecture(DecoderConfig config) {
  return std::make_unique<DecoderArchitecture>(std::move(config));
}

}  // namespace assay
