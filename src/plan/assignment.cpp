#include "plan/assignment.h"

#include <algorithm>
#include <map>

namespace assay {
namespace {

using Role = WeightSpec::Role;

/// A checkpoint's scales may have any type, and unquantized activations follow the model's.
bool same_codes(const Coding& first, const Coding& second) {
  if (!first.quantized() || !second.quantized()) return first.quantized() == second.quantized();
  return first.element == second.element && first.block == second.block &&
         first.zero_points == second.zero_points;
}

class Assigner {
 public:
  Assigner(const Settings& settings, std::span<const WeightSpec> weights,
           const StoredWeights& stored)
      : settings_(settings),
        stored_(stored),
        prequantized_(std::ranges::any_of(weights, [&](const WeightSpec& weight) {
          return stored.at(weight.name).format.weights.quantized();
        })) {}

  /// Before the data type is applied.
  PlannedMatrix assign(const WeightSpec& matrix) {
    const Entry* entry = settings_.language.entry_for(matrix);
    const Choice& choice = entry ? entry->choice : settings_.language.fallback;
    const Method& method = choice.method ? *choice.method : methods().front();
    const Format& stored = stored_.at(matrix.name).format;
    const auto& wanted = entry || matrix.role == Role::kLayer ? method.layers : method.vocabulary;

    if (stored.weights.quantized()) {
      if (!entry && !wanted && method.checkpoint.empty()) {
        return {matrix, stored_.quant_method(), "checkpoint", stored};
      }
      if (!describes(method, stored)) contradicted_[&choice].push_back(&matrix);
      return {matrix, std::string(method.name), "checkpoint", stored};
    }
    if (prequantized_ && !entry) return {matrix, "none", "checkpoint leaves it", stored};
    if (!method.checkpoint.empty()) contradicted_[&choice].push_back(&matrix);
    if (!wanted && method.layers) {
      return {matrix, "none", fmt::format("{} leaves it", method.name), stored};
    }
    return {matrix, std::string(method.name), choice.source, wanted.value_or(stored),
            method.rounding};
  }

  void report_contradictions(Faults& faults) const {
    for (const Choice* choice : settings_.language.choices()) {
      const Method& method = *choice->method;
      const char* undo =
          choice == &settings_.language.fallback ? "choose none" : "remove the entry";
      if (!method.checkpoint.empty() && method.checkpoint != stored_.quant_method()) {
        faults.add(
            "{}: '{}' quantizes nothing: it reads checkpoints whose quant_method is {}, and this "
            "one {}",
            choice->where, choice->name, method.checkpoint,
            prequantized_ ? fmt::format("has {}; {}", stored_.quant_method(), undo)
                          : "is not quantized; give such a checkpoint, or choose q4");
      } else if (const auto found = contradicted_.find(choice); found != contradicted_.end()) {
        const std::vector<const WeightSpec*>& matrices = found->second;
        const std::string& first = matrices.front()->name;
        faults.add(
            "{}: '{}' contradicts the {} checkpoint, which stores {} as {}{}; {} to "
            "run it as stored, or give the unquantized model",
            choice->where, choice->name, stored_.quant_method(), first, describe_stored(first),
            matrices.size() > 1 ? fmt::format(" ({} matrices disagree)", matrices.size()) : "",
            undo);
      }
    }
  }

  /// A platform that assay only checks has no formats but those of its methods.
  void check_platform(const WeightSpec& matrix, Faults& faults) const {
    const Platform platform = settings_.platform.value_or(Platform::kCpu);
    const Format& stored = stored_.at(matrix.name).format;
    const auto reads_it = [&](const Method& method) {
      return method.runs_on(platform) && describes(method, stored);
    };
    if (platform != Platform::kMusa || !stored.weights.quantized()) return;
    if (std::ranges::any_of(methods(), reads_it)) return;
    faults.add(
        "--hardware_platform {}: none of its methods reads the {} checkpoint's {}; use cpu, or "
        "give the unquantized model",
        name_of(platform), stored_.quant_method(), describe_stored(matrix.name));
  }

 private:
  std::string describe_stored(const std::string& name) const {
    const Element data_type = settings_.data_type.value_or(stored_.data_type());
    return describe(with_data_type(stored_.at(name).format, data_type));
  }

  /// Whether the method is a name for this quantized format of the checkpoint.
  bool describes(const Method& method, const Format& stored) const {
    if (!method.layers)
      return !method.checkpoint.empty() && method.checkpoint == stored_.quant_method();
    return !method.layers->rotated && same_codes(method.layers->weights, stored.weights) &&
           same_codes(method.layers->activations, stored.activations);
  }

  const Settings& settings_;
  const StoredWeights& stored_;
  bool prequantized_;
  std::map<const Choice*, std::vector<const WeightSpec*>> contradicted_;
};

void apply_data_type(std::optional<Element> chosen, Element stored,
                     std::vector<PlannedMatrix>& matrices, Findings& findings) {
  bool changed = false;
  bool narrowed = false;
  for (PlannedMatrix& matrix : matrices) {
    const Format usual = matrix.format = with_data_type(matrix.format, stored);
    if (!chosen) continue;
    matrix.format =
        usual.weights.quantized() ? with_data_type(usual, *chosen) : unquantized(*chosen);
    changed |= matrix.format != usual;
    narrowed |= matrix.format != usual && matrix.format.weights.element == Element::kFloat16;
  }
  if (narrowed) findings.unchecked.emplace_back("whether every weight lies within float16's range");
  if (chosen && !changed) {
    findings.note("--data_type: {} has no effect: every matrix has the same format without it",
                  name_of(*chosen));
  }
}

}  // namespace

std::vector<PlannedMatrix> assign_methods(const Settings& settings,
                                          std::span<const WeightSpec> weights,
                                          const StoredWeights& stored, Findings& findings) {
  Assigner assigner(settings, weights, stored);
  std::vector<PlannedMatrix> matrices;
  for (const WeightSpec& weight : weights) {
    if (weight.role == Role::kVector) continue;
    matrices.push_back(assigner.assign(weight));
    assigner.check_platform(weight, findings.faults);
  }
  assigner.report_contradictions(findings.faults);
  apply_data_type(settings.data_type, stored.data_type(), matrices, findings);
  if (settings.platform == Platform::kCuda &&
      settings.data_type.value_or(stored.data_type()) == Element::kFloat16) {
    for (PlannedMatrix& matrix : matrices) {  // Unlike a CPU, a GPU multiplies float16.
      Element& element = matrix.format.activations.element;
      if (element == Element::kFloat32) element = Element::kFloat16;
    }
  }
  return matrices;
}

}  // namespace assay
