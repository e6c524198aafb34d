#include "backend/cross_check.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <string>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "backend/host_calls.h"
#include "base/arithmetic.h"
#include "base/normal_values.h"

namespace assay {
namespace {

/// Rounding operands to bfloat16 costs about 0.003, and a wrong kernel about 1.
constexpr double kTolerance = 0.02;
/// Enough to fill a GPU, which then no longer divides a query's pages among warps.
constexpr std::size_t kManyQueries = 16384;
constexpr std::size_t kDistinctTokens = 3;

[[noreturn]] void reject(const std::string& what, std::string_view how) {
  fail("the start-up check failed: {} {}; use --hardware_platform cpu, and report this", what, how);
}

void require_close(std::span<const float> values, std::span<const float> expected,
                   const std::string& what) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(double{values[i]} - expected[i], 2);
    size += std::pow(double{expected[i]}, 2);
  }
  // A model that overflows everywhere is reported when it runs.
  if (error <= kTolerance * kTolerance * size || !std::isfinite(size)) return;
  reject(what,
         fmt::format("differs from the CPU's by {:.2g} of its size", std::sqrt(error / size)));
}

/// The first rows of each part. It borrows their codes.
LinearSpec top_of(const LinearSpec& spec, std::size_t most_rows) {
  LinearSpec top{spec.norm, {}, spec.output};
  for (const auto& [whole, bias] : spec.parts) {
    const std::size_t rows = std::min(whole.rows, most_rows);
    const std::span codes(whole.row(0).data(), rows * whole.row_bytes());
    const auto first = [](const auto& values, std::size_t count) {
      return std::vector(std::from_range, values | std::views::take(count));
    };
    const std::size_t blocks = whole.first_block(rows - 1) + whole.blocks_in_row();
    top.parts.push_back({{whole.format,
                          rows,
                          whole.columns,
                          {},
                          codes,
                          first(whole.scales, blocks),
                          first(whole.zero_points, blocks),
                          whole.outer_scale,
                          whole.input,
                          whole.column_order,
                          first(whole.grids, whole.grids.size() / whole.rows * rows),
                          whole.rotation},
                         first(bias, rows)});
  }
  return top;
}

std::string describe(const LinearSpec& spec) {
  std::string text = fmt::format("the product of {} inputs", spec.parts[0].matrix.columns);
  if (spec.norm) text += " after a norm";
  for (const auto& [matrix, bias] : spec.parts) {
    text += fmt::format(", {} rows in {}{}", matrix.rows, describe(matrix.format),
                        matrix.column_order.empty() ? "" : ", reordered");
  }
  return text;
}

class CrossChecked final : public Backend {
 public:
  CrossChecked(std::unique_ptr<Backend> backend, WorkerPool& pool, std::size_t rows)
      : backend_(std::move(backend)), pool_(pool), rows_(rows) {}

  std::unique_ptr<Linear> load(const LinearSpec& spec) override {
    if (const auto [what, is_new] = checked_.insert(describe(spec)); is_new) {
      check(top_of(spec, rows_), *what);
    }
    return backend_->load(spec);
  }

  std::unique_ptr<Attention> load(AttentionSpec spec) override {
    check(spec, kPageTokens + 6);
    check(spec, static_cast<int>(divide_up(kManyQueries, spec.shape.query_heads)));
    return backend_->load(std::move(spec));
  }

  std::unique_ptr<RowBuffer> make_buffer() override { return backend_->make_buffer(); }
  void gather(Rows from, std::span<const int> rows, Rows to) override {
    backend_->gather(from, rows, to);
  }
  void submit() override { backend_->submit(); }
  void write(std::span<const float> values, Rows to) override { backend_->write(values, to); }
  std::span<float> read(Rows rows) override { return backend_->read(rows); }
  bool is_remote() const override { return backend_->is_remote(); }
  std::span<const Token> find_largest(Rows rows) override { return backend_->find_largest(rows); }

 private:
  void check(LinearSpec spec, const std::string& what) {
    const std::size_t columns = spec.parts[0].matrix.columns;
    const std::vector<float> input = normal_values(kDistinctTokens * columns, 1);
    HostLinear own(*backend_, spec);
    for (auto& [matrix, bias] : spec.parts) {  // A CPU has no float16 activations.
      Element& element = matrix.format.activations.element;
      if (element == Element::kFloat16) element = Element::kFloat32;
    }
    const auto host = cpu::make_backend(pool_);  // It keeps all that it loads, so it must not last.
    HostLinear reference(*host, spec);

    const std::vector<float> output = own.apply(input);
    require_close(output, reference.apply(input), what);
    const auto last = static_cast<Token>(spec.parts[0].matrix.rows - 1);
    if (spec.parts.size() == 1) require_close(own.look_up(last), reference.look_up(last), what);

    for (const std::size_t tokens : {30, 60, 120, 255}) {  // One for each kernel.
      std::vector<float> repeated;
      while (repeated.size() < tokens * columns) repeated.append_range(input);
      const std::vector<float> all = own.apply(repeated);
      if (!std::ranges::equal(std::as_bytes(std::span(all).last(output.size())),
                              std::as_bytes(std::span(output)))) {
        reject(what, fmt::format("has other bits among {} tokens", tokens));
      }
    }
  }

  void check(AttentionSpec spec, int tokens) {
    const auto count = static_cast<PageId>(divide_up(tokens, kPageTokens));
    const std::vector pages(std::from_range, std::views::iota(0, count) | std::views::reverse);
    spec.cache.pages = pages.size();
    const std::size_t width = spec.shape.query_width() + 2 * spec.shape.kv_width();
    const std::vector<float> qkv = normal_values(tokens * width, 1);
    const Batch batch{{}, {{0, tokens, tokens, pages}}};
    const std::size_t layer = spec.shape.layers - 1;
    require_close(HostAttention(*backend_, spec).apply(layer, batch, qkv),
                  HostAttention(*cpu::make_backend(pool_), spec).apply(layer, batch, qkv),
                  "attention");
  }

  std::unique_ptr<Backend> backend_;
  WorkerPool& pool_;
  std::size_t rows_;
  std::set<std::string> checked_;
};

}  // namespace

std::unique_ptr<Backend> cross_checked(std::unique_ptr<Backend> backend, WorkerPool& pool,
                                       std::size_t rows) {
  return std::make_unique<CrossChecked>(std::move(backend), pool, rows);
}

}  // namespace assay
