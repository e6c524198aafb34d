// assay_limits: prints what the machine can read and multiply, for the roofline.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <string>

#include "backend/cpu/isa.h"
#include "base/arithmetic.h"
#include "base/worker_pool.h"
#include "cli/program.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "benchmarks/limits.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace assay::cpu::HWY_NAMESPACE {

/// Or the compiler would leave out the work.
HWY_INLINE void keep(Step result) {
  [[maybe_unused]] const volatile Word sum =
      hn::ReduceSum(kWords, hn::Add(result.low, result.high));
}

/// Reads `streams` parts side by side, and returns the bytes read.
double read_streams(const std::byte* data, std::size_t bytes, std::size_t streams) {
  constexpr std::size_t kBurst = 4 * kCacheLine;
  const std::size_t each = bytes / streams / kBurst * kBurst;
  Step sum{hn::Zero(kWords), hn::Zero(kWords)};
  for (std::size_t offset = 0; offset < each; offset += kBurst) {
    for (const std::byte* burst = data + offset; burst < data + streams * each; burst += each) {
      prefetch(burst + 8192 / streams, kBurst);
      for (std::size_t i = 0; i < kBurst; i += kVectorBytes) {
        sum.low = hn::Add(sum.low, load_words(burst + i));
      }
    }
  }
  keep(sum);
  return static_cast<double>(streams * each);
}

/// Works in registers alone, and returns the operations done.
template <class Dot>
double multiply_registers(std::size_t terms_per_word) {
  constexpr std::size_t kSteps = 1 << 20;
  Step sums[kTileRows]{};
  clear(sums);
  Step right{hn::Zero(kWords), hn::Zero(kWords)};
  for (std::size_t step = 0; step < kSteps; ++step) {
    Step left = right;
    pin(right);
    HWY_UNROLL(12)
    for (Step& sum : sums) {
      pin(left);
      sum = {Dot::add(sum.low, left.low, right.low), Dot::add(sum.high, left.low, right.high)};
      pin(sum);
    }
  }
  HWY_UNROLL(12)
  for (const Step& sum : sums) keep(sum);
  return static_cast<double>(2 * kSteps * kTileRows * kPanelWidth * terms_per_word);
}

double multiply_int8() {
  return with_int8_dot([]<class Dot>(Dot /*dot*/) HWY_ATTR { return multiply_registers<Dot>(4); });
}
double multiply_int16() { return multiply_registers<Int16Dot>(2); }
double multiply_bfloat16() { return multiply_registers<BFloat16Dot>(kWordColumns<BFloat16Dot>); }

}  // namespace assay::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace assay::cpu {
namespace {

HWY_EXPORT(read_streams);
HWY_EXPORT(multiply_int8);
HWY_EXPORT(multiply_int16);
HWY_EXPORT(multiply_bfloat16);

/// The median rate of `work(thread)`, which returns how much it did, on all threads at once.
template <class Work>
double rate(WorkerPool& pool, const Work& work) {
  std::array<double, 9> rates{};
  for (double& result : rates) {
    std::atomic<double> done = 0;
    const auto start = std::chrono::steady_clock::now();
    pool.for_each(pool.size(), [&](std::size_t thread, int /*worker*/) { done += work(thread); });
    result = done / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(rates);
  return rates[rates.size() / 2];
}

class Limits final : public cli::Command {
 public:
  void declare(cli::Flags& flags) override {
    flags.bounded("threads", threads_, 1, 1024, "Threads at once");
    flags.parsed(
        "bytes", [this](const std::string& text) { bytes_ = std::stoull(text); },
        "Read again and again, as each step of decoding does");
    flags.parsed("cpu_isa", select_isa, "As for assay");
  }

  void run() override {
    WorkerPool pool(threads_);
    Arena arena;
    const std::size_t each = round_up(bytes_ / threads_, kCacheLine);
    std::byte* data = arena.allocate(each * threads_);
    std::fill_n(data, each * threads_, std::byte{1});

    double read = 0;
    for (const std::size_t streams : {1, 4}) {  // Processors differ in which is faster.
      read =
          std::max(read, rate(pool, [&](std::size_t thread) {
                     return HWY_DYNAMIC_DISPATCH(read_streams)(data + thread * each, each, streams);
                   }));
    }
    const double int8 = rate(pool, [](auto) { return HWY_DYNAMIC_DISPATCH(multiply_int8)(); });
    const double int16 = rate(pool, [](auto) { return HWY_DYNAMIC_DISPATCH(multiply_int16)(); });
    const double bf16 = rate(pool, [](auto) { return HWY_DYNAMIC_DISPATCH(multiply_bfloat16)(); });
    fmt::print(R"({{"read_bytes_per_second": {:.4g}, "int8_ops_per_second": {:.4g}, )"
               R"("int16_ops_per_second": {:.4g}, "bf16_ops_per_second": {:.4g}}})"
               "\n",
               read, int8, int16, bf16);
  }

 private:
  int threads_ = 1;
  std::size_t bytes_ = std::size_t{1} << 29;
};

}  // namespace
}  // namespace assay::cpu

int main(int argc, char** argv) {
  return assay::cli::run_program({"assay_limits", "Prints the machine's peak rates as JSON.",
                                  std::make_shared<assay::cpu::Limits>()},
                                 argc, argv);
}
#endif
