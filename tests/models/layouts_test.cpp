#include "load.h"

namespace assay::testing {
namespace {

TEST(Layouts, AwqRunsOnEveryFamily) {
  for (const char* family : {"\"llama\"", "\"qwen2\"", "\"qwen3\""}) {
    const TinyModel::Settings settings{{"model_type", family}, {"mlp_bias", "true"}};
    TinyModel model(settings);
    const Dequantized values = save_as_awq(model, 32, {"down_proj"});
    const StoredWeights stored = stored_weights(model.path());
    for (const auto& [name, matrix] : values) EXPECT_EQ(values_of(decoded(stored, name)), matrix);
    EXPECT_LT(distance(logits_with(values, settings), logits_of(model)), kRoundingAlone);
  }
}

}  // namespace
}  // namespace assay::testing
