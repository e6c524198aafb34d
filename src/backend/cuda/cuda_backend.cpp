#include "backend/cuda/cuda_backend.h"

#include <utility>

#include "backend/cuda/arguments.h"
#include "backend/cuda/attention.h"
#include "backend/cuda/linear.h"

namespace assay::cuda {
namespace {

class DeviceRows final : public RowBuffer {
 public:
  explicit DeviceRows(Queue& queue) : memory_(queue) {}

  Rows shaped(std::size_t count, std::size_t width) override {
    return {memory_.reserve<float>(count * width), count, width};
  }

 private:
  Scratch memory_;
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(std::unique_ptr<Device> device, WorkerPool& pool, bool graphs)
      : queue_(std::move(device), graphs), context_{queue_, pool} {}

  std::unique_ptr<Linear> load(const LinearSpec& spec) override {
    return make_linear(spec, context_);
  }
  std::unique_ptr<Attention> load(AttentionSpec spec) override {
    return make_attention(spec, queue_);
  }
  std::unique_ptr<RowBuffer> make_buffer() override { return std::make_unique<DeviceRows>(queue_); }

  void gather(Rows from, std::span<const int> rows, Rows to) override {
    if (rows.empty()) return;
    const GatherArguments arguments{from.data, indices_.hold(rows), to.data, to.width};
    queue_.add(launch("gather", rows.size()), arguments);
  }

  void submit() override { queue_.submit(); }

  void write(std::span<const float> values, Rows to) override {
    queue_.submit();
    queue_.device().copy(to.data, values.data(), values.size_bytes());
  }

  std::span<float> read(Rows rows) override {
    const std::size_t count = rows.count * rows.width;
    const std::span values(results_.reserve<float>(count), count);
    queue_.submit();
    queue_.device().copy(values.data(), rows.data, values.size_bytes());
    queue_.finish();
    return values;
  }

  bool is_remote() const override { return true; }

  std::span<const Token> find_largest(Rows rows) override {
    Token* indices = results_.reserve<Token>(rows.count);
    queue_.add(launch("find_largest", rows.count),
               LargestArguments{rows.data, indices, rows.width});
    queue_.finish();
    return {indices, rows.count};
  }

 private:
  Launch launch(const std::string& kernel, std::size_t rows) {
    return {queue_.device().kernel(kernel), {static_cast<unsigned>(rows), 1, 1}, kRowThreads};
  }

  Queue queue_;
  LinearContext context_;
  Scratch indices_{queue_};
  Scratch results_{queue_, Scratch::Place::kPinned};
};

}  // namespace

std::unique_ptr<Backend> make_backend(std::unique_ptr<Device> device, WorkerPool& pool,
                                      bool graphs) {
  return std::make_unique<CudaBackend>(std::move(device), pool, graphs);
}

}  // namespace assay::cuda
