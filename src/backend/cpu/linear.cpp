#include "backend/cpu/linear.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/multiply.h"

namespace assay::cpu {
namespace {

/// A block of rows stays in a core's L2 cache while the weights stream past it.
constexpr std::size_t kMaxBlockRows = 144;

class CpuLinear final : public Linear {
 public:
  CpuLinear(const LinearSpec& spec, LinearContext& context)
      : context_(context), output_(spec.output), turn_(context.turns.size()) {
    const PackedParts packed = pack(spec, context.weights, context.pool);
    context.turns.push_back({packed.memory});
    std::size_t column = 0;
    for (std::size_t i = 0; i < spec.parts.size(); ++i) {
      const Matrix& matrix = spec.parts[i].matrix;
      parts_.push_back({packed.matrices[i], encoding_for(matrix, spec.norm), column, panels_});
      if (gated() && i == 0) continue;  // The second part shares its columns.
      column += matrix.rows;
      panels_ += divide_up(matrix.rows, tile_.panel_width);
    }
    context.inputs.resize(std::max(context.inputs.size(), encodings_.size()));
    for (const Part& part : parts_) {
      const std::size_t floats =
          std::max(encodings_[part.encoding].staging_floats(), staging_floats(part.matrix));
      for (auto& staging : context.staging) scratch(staging, floats);
    }
  }

  void apply(Rows input, Rows output) override {
    if (input.count == 0) return;
    encode_all(input);
    take_turn();
    const std::size_t blocks = divide_up(input.count, kMaxBlockRows);
    const std::size_t tiles = divide_up(input.count, tile_.rows);
    context_.pool.for_each(blocks * panels_, [&](std::size_t task, int worker) {
      const std::size_t block = task / panels_;
      const std::size_t begin = tiles * block / blocks * tile_.rows;
      const std::size_t end = std::min(tiles * (block + 1) / blocks * tile_.rows, input.count);
      multiply_panel(task % panels_, begin, end, output, worker);
    });
  }

  void look_up(std::span<const Token> tokens, Rows output) override {
    const Encoding& encoding = encodings_.front();
    const std::vector<std::uint32_t>& order = encoding.column_order;
    context_.pool.for_each(tokens.size(), [&](std::size_t index, int /*worker*/) {
      std::vector<float> row = unpack_row(parts_.front().matrix, tokens[index]);
      if (encoding.rotation) encoding.rotation->restore_weights(row);
      for (std::size_t i = 0; i < output.width; ++i) {
        output[index][order.empty() ? i : order[i]] = row[i];
      }
    });
  }

 private:
  struct Part {
    PackedMatrix matrix;
    std::size_t encoding;
    std::size_t first_column;
    std::size_t first_panel;
  };

  bool gated() const { return output_ == LinearSpec::Output::kSwiglu; }

  /// Parts that want the same encoding share it.
  std::size_t encoding_for(const Matrix& matrix, const std::optional<RmsNorm>& norm) {
    Encoding encoding = make_encoding(matrix, norm);
    const std::size_t index = std::ranges::find(encodings_, encoding) - encodings_.begin();
    if (index == encodings_.size()) encodings_.push_back(std::move(encoding));
    return index;
  }

  /// Layers run in much the same order every time, so waiting workers can fetch the next one.
  void take_turn() {
    std::vector<LinearContext::Turn>& turns = context_.turns;
    turns[std::exchange(context_.last_turn, turn_)].next = turn_;
    context_.pool.foresee(turns[turns[turn_].next].weights);
  }

  EncodedRows encoded(std::size_t encoding) const {
    LinearContext::Input& input = context_.inputs[encoding];
    return {input.tiles.data(), input.scales.data(), input.segments.data(), input.excesses.data()};
  }

  void encode_all(Rows input) {
    const std::size_t padded_rows = round_up(input.count, tile_.rows);
    for (std::size_t i = 0; i < encodings_.size(); ++i) {
      const Encoding& encoding = encodings_[i];
      scratch(context_.inputs[i].tiles,
              padded_rows * encoding.kernel.chunks(encoding.columns) * kChunkBytes);
      scratch(context_.inputs[i].segments, padded_rows * encoding.segments);
      scratch(context_.inputs[i].excesses, padded_rows * encoding.most_excesses());
      scratch(context_.inputs[i].scales, padded_rows);
    }
    const std::size_t tasks =
        std::min(input.count, round_up(padded_rows / tile_.rows, context_.pool.size()));
    context_.pool.for_each(tasks, [&](std::size_t task, int worker) {
      for (std::size_t i = 0; i < encodings_.size(); ++i) {
        encode(encodings_[i], input, input.count * task / tasks, input.count * (task + 1) / tasks,
               context_.staging[worker].data(), encoded(i));
      }
    });
  }

  /// Computes one panel of the output's columns for rows [begin, end).
  void multiply_panel(std::size_t panel, std::size_t begin, std::size_t end, Rows output,
                      int worker) const {
    const auto run = [&](const Part& part, Store store) {
      const Rows columns{output.data + part.first_column, output.count, output.width};
      multiply({part.matrix, panel - part.first_panel, encoded(part.encoding), begin, end, columns,
                store},
               context_.staging[worker].data());
    };
    if (gated()) {
      run(parts_[0], Store::kReplace);
      run(parts_[1], Store::kGate);
    } else {
      run(*std::prev(std::ranges::upper_bound(parts_, panel, {}, &Part::first_panel)),
          output_ == LinearSpec::Output::kAccumulate ? Store::kAdd : Store::kReplace);
    }
  }

  LinearContext& context_;
  const TileShape tile_ = tile_shape();
  LinearSpec::Output output_;
  std::size_t turn_;
  std::vector<Encoding> encodings_;
  std::vector<Part> parts_;
  std::size_t panels_ = 0;  ///< Of the output.
};

}  // namespace

std::unique_ptr<Linear> make_linear(const LinearSpec& spec, LinearContext& context) {
  return std::make_unique<CpuLinear>(spec, context);
}

}  // namespace assay::cpu
