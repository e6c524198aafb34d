#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/cuda/layout.h"

namespace assay::cuda {

/// Lays out matrices of one format and width as the panels of one product (layout.h).
class Packer {
 public:
  /// The parts lie one below the other. If `paired`, there are two, whose rows alternate.
  Packer(std::span<const LinearSpec::Part> parts, bool paired, const BlockLayout& layout);

  /// An even number, since the widest tiles take two.
  std::size_t panels() const;
  std::size_t blocks() const { return blocks_; }
  std::size_t panel_bytes() const { return blocks_ * layout_.bytes(); }
  std::size_t outputs() const { return outputs_; }

  /// Fills `data` and the kPanelRows values of `scales` and `bias`.
  void pack(std::size_t panel, std::span<std::byte> data, float* scales, float* bias) const;

 private:
  struct Source {
    const LinearSpec::Part* part = nullptr;  ///< Null for padding.
    std::size_t row = 0;
  };

  Source source(std::size_t row) const;
  void pack_codes(const Source& source, int thread, int half, std::byte* data) const;
  float pack_lines(const Source& source, int thread, int half, std::byte* data) const;

  std::span<const LinearSpec::Part> parts_;
  bool paired_;
  BlockLayout layout_;
  std::size_t blocks_;
  std::size_t outputs_ = 0;
};

}  // namespace assay::cuda
