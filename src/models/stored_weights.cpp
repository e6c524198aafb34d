#include "models/stored_weights.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "checkpoint/ledger.h"

namespace assay {
namespace {

using Role = WeightSpec::Role;

constexpr CacheFormat kStaticFp8Cache{Element::kFloat8, CacheFormat::kStatic};

Element declared_data_type(const Field& config) {
  const Field type = config["dtype"].is_null() ? config["torch_dtype"] : config["dtype"];
  for (const Element element : {Element::kFloat16, Element::kFloat32}) {
    if (type.is_text() && type.text() == name_of(element)) return element;
  }
  return Element::kBFloat16;
}

/// A part of a fused module goes by that module's name too.
const Rule* rule_for(const WeightSpec& spec, const std::string& stored_module,
                     const Quantization& quantization) {
  if (spec.role == Role::kVector) return nullptr;
  const Module::Kind kind = spec.role == Role::kLayer ? Module::Kind::kLayer
                            : spec.part == "lm_head"  ? Module::Kind::kHead
                                                      : Module::Kind::kEmbedding;
  std::vector<Module> names{{spec.module(), kind}};
  if (stored_module != names.front().name) names.push_back({stored_module, kind});
  const Rule* rule = quantization.rule_for(names);
  return rule != nullptr && rule->layout ? rule : nullptr;
}

Place place_of(const WeightSpec& spec, const Ledger& ledger) {
  const std::size_t rows = spec.shape[0];
  Place place{
      spec.module(), {0, rows, rows}, spec.shape.size() > 1 ? spec.shape[1] : 1, spec.has_bias};
  if (spec.stack && ledger.has_module(spec.stack->module) && !ledger.find(spec.name)) {
    place.module = spec.stack->module;
    place.rows = {spec.stack->first_row, rows, spec.stack->rows};
  }
  return place;
}

StoredWeight take_floats(const WeightSpec& spec, const Place& place, Ledger& ledger) {
  const std::string name = place.module + spec.name.substr(spec.name.rfind('.'));
  Ledger::Shape shape = spec.shape;
  shape[0] = place.rows.of;
  const StoredTensor* tensor = ledger.take(name, Ledger::kFloats, shape);
  if (tensor == nullptr) return {};
  const Element element = *tensor->element;
  const std::size_t row_bytes = place.columns * unpacked_bytes(element);
  return {unquantized(element), FloatMatrix{name, element, place.rows.count, place.columns,
                                            tensor->bytes.subspan(place.rows.first * row_bytes,
                                                                  place.rows.count * row_bytes)}};
}

StoredWeight take(const WeightSpec& spec, const Quantization& quantization, Ledger& ledger) {
  const Place place = place_of(spec, ledger);
  const Rule* rule = rule_for(spec, place.module, quantization);
  if (rule == nullptr) return take_floats(spec, place, ledger);

  if (!StoredMatrix::is_stored(place.module, *rule->layout, ledger)) {
    if (rule->tentative) return take_floats(spec, place, ledger);
    if (const StoredTensor* floats = ledger.find(place.module + ".weight")) {
      ledger.fault(floats->name,
                   fmt::format("is {}, but quantization_config has it quantized", floats->dtype));
      return {};
    }
  }
  StoredMatrix matrix(place, rule->layout, ledger);
  return {matrix.format(), {}, std::move(matrix)};
}

/// Whether a tensor's name is one that only quantized modules have.
bool betrays_quantization(const StoredTensor* tensor) {
  const std::string_view name = tensor->name;
  return name.ends_with(".qweight") || name.ends_with(".scales") || name.contains(".weight_scale");
}

}  // namespace

StoredWeights::StoredWeights(const std::filesystem::path& folder, const Field& config,
                             const Architecture& architecture,
                             std::unique_ptr<const Checkpoint> checkpoint)
    : checkpoint_(std::move(checkpoint)) {
  const Quantization quantization = read_quantization(folder, config);
  quant_method_ = quantization.method;
  notes_ = quantization.notes;
  if (checkpoint_) {
    match(folder, architecture, quantization);
  } else {
    promise(config, architecture, quantization);
  }
}

void StoredWeights::promise(const Field& config, const Architecture& architecture,
                            const Quantization& quantization) {
  data_type_ = declared_data_type(config);
  for (const WeightSpec& spec : architecture.weights()) {
    Format format = unquantized(data_type_);
    const Rule* rule = rule_for(spec, spec.module(), quantization);
    if (rule != nullptr && !rule->tentative) {
      format = rule->layout->format;
      if (format.weights.scale == Layout::kModelType) format.weights.scale = data_type_;
    }
    const auto twin = weights_.find(spec.tied_to);
    weights_[spec.name] = twin != weights_.end() && twin->second->format == format
                              ? twin->second
                              : std::make_shared<StoredWeight>(format);
  }
  if (quantization.fp8_cache == Presence::kDeclared) cache_format_ = kStaticFp8Cache;
  if (!quant_method_.empty()) {
    notes_.push_back(fmt::format(
        "the formats are those that the {} settings declare; which tensors and scales are stored, "
        "and in what type, was not checked",
        quant_method_));
  }
}

void StoredWeights::match(const std::filesystem::path& folder, const Architecture& architecture,
                          const Quantization& quantization) {
  Ledger ledger(*checkpoint_);
  const std::vector<WeightSpec> specs = architecture.weights();
  const auto borrows = [&](const WeightSpec& spec) {
    return !spec.tied_to.empty() && !ledger.has_module(spec.module()) &&
           ledger.has_module(WeightSpec{spec.tied_to}.module());
  };
  std::optional<Element> first_type;
  for (const WeightSpec& spec : specs) {
    if (borrows(spec)) continue;
    const auto weight = std::make_shared<const StoredWeight>(take(spec, quantization, ledger));
    if (!first_type && weight->floats) first_type = weight->floats->element;
    weights_[spec.name] = weight;
  }
  for (const WeightSpec& spec : specs) {
    if (!borrows(spec)) continue;
    const auto& twin = weights_[spec.name] = weights_.at(spec.tied_to);
    const Rule* rule = rule_for(spec, spec.module(), quantization);
    if (rule != nullptr && !rule->tentative && !twin->quantized) {
      ledger.note(
          spec.name,
          fmt::format("is declared quantized, but is not stored; '{}' stands in, unquantized",
                      spec.tied_to));
    }
  }
  match_cache(architecture, quantization.fp8_cache, ledger);

  const std::vector<const StoredTensor*> remaining = ledger.remaining();
  for (const StoredTensor* tensor : remaining) {
    if (tensor->name.ends_with(".rotary_emb.inv_freq")) {
      ledger.note(tensor->name, "is not used: it is computed from config.json");
    } else {
      ledger.fault(tensor->name, "has no place in this model");
    }
  }
  if (std::vector<std::string> faults = ledger.faults(); !faults.empty()) {
    const bool undeclared =
        quant_method_.empty() && std::ranges::any_of(remaining, betrays_quantization);
    refuse_listing(
        fmt::format("{}: {}", folder.string(),
                    undeclared
                        ? "the weights are quantized, but config.json has no "
                          "quantization_config; take the one that was saved with them"
                        : "the weights do not match config.json; take both from the same model"),
        std::move(faults));
  }
  data_type_ = *first_type;
  std::ranges::move(ledger.notes(), std::back_inserter(notes_));
}

void StoredWeights::match_cache(const Architecture& architecture, Presence presence,
                                Ledger& ledger) {
  const std::vector<std::string> modules = architecture.attention_modules();
  if (presence == Presence::kNo) return StoredCacheScales::pass_over(modules, ledger);
  cache_scales_ = StoredCacheScales(modules, architecture.attention().kv_heads, ledger);
  if (!cache_scales_.empty()) {
    cache_format_ = kStaticFp8Cache;
  } else if (presence == Presence::kDeclared) {
    notes_.emplace_back(
        "the configuration declares an FP8 cache, but the checkpoint has no scales for it, so the "
        "cache is not FP8");
  }
}

}  // namespace assay
