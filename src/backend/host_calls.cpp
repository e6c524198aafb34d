#include "backend/host_calls.h"

#include <ranges>

namespace assay {
namespace {

/// A backend's copy of some values.
class Copy {
 public:
  Copy(Backend& backend, std::span<const float> values, std::size_t width)
      : backend_(backend),
        buffer_(backend.make_buffer()),
        rows_(buffer_->shaped(values.size() / width, width)) {
    backend.write(values, rows_);
  }

  Rows rows() const { return rows_; }
  std::vector<float> values() const { return {std::from_range, backend_.read(rows_)}; }

 private:
  Backend& backend_;
  std::unique_ptr<RowBuffer> buffer_;
  Rows rows_;
};

}  // namespace

HostLinear::HostLinear(Backend& backend, const LinearSpec& spec)
    : backend_(backend),
      linear_(backend.load(spec)),
      inputs_(spec.parts[0].matrix.columns),
      outputs_(spec.outputs()) {}

std::vector<float> HostLinear::apply(std::span<const float> input, float held) {
  const Copy in(backend_, input, inputs_);
  const Copy out(backend_, std::vector(in.rows().count * outputs_, held), outputs_);
  linear_->apply(in.rows(), out.rows());
  return out.values();
}

std::vector<float> HostLinear::look_up(Token token) {
  const Copy out(backend_, std::vector<float>(inputs_), inputs_);
  linear_->look_up({&token, 1}, out.rows());
  return out.values();
}

HostAttention::HostAttention(Backend& backend, const AttentionSpec& spec)
    : backend_(backend), attention_(backend.load(spec)), shape_(spec.shape) {}

std::vector<float> HostAttention::apply(std::size_t layer, const Batch& batch,
                                        std::span<const float> qkv) {
  std::size_t outputs = 0;
  for (const Segment& segment : batch.segments) outputs += segment.outputs;
  const std::size_t width = shape_.query_width();
  const Copy in(backend_, qkv, width + 2 * shape_.kv_width());
  const Copy out(backend_, std::vector<float>(outputs * width), width);
  attention_->apply(layer, batch, in.rows(), Attention::Queries::kOutputs, out.rows());
  return out.values();
}

}  // namespace assay
