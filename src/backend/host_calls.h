#pragma once

// One operation at a time, with its inputs and outputs on the host whatever the backend.

#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"

namespace assay {

class HostLinear {
 public:
  HostLinear(Backend& backend, const LinearSpec& spec);

  /// Every output starts as `held`.
  std::vector<float> apply(std::span<const float> input, float held = 0);
  std::vector<float> look_up(Token token);

 private:
  Backend& backend_;
  std::unique_ptr<Linear> linear_;
  std::size_t inputs_;
  std::size_t outputs_;
};

class HostAttention {
 public:
  HostAttention(Backend& backend, const AttentionSpec& spec);

  /// The rows of the batch's outputs.
  std::vector<float> apply(std::size_t layer, const Batch& batch, std::span<const float> qkv);
  void copy_page(PageId from, PageId to) { attention_->copy_page(from, to); }

 private:
  Backend& backend_;
  std::unique_ptr<Attention> attention_;
  AttentionShape shape_;
};

}  // namespace assay
