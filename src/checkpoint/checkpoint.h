#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "quant/element.h"

namespace assay {

/// A tensor in a mapped safetensors file. Its bytes lie inside the file and match its shape.
struct StoredTensor {
  std::string name;
  std::string dtype;               ///< As the file spells it: "BF16".
  std::optional<Element> element;  ///< Set for BF16, F16 and F32.
  std::vector<std::size_t> shape;
  std::span<const std::byte> bytes;  ///< Not necessarily aligned.
};

/// The weights in a Hugging Face model folder, in one file or in shards. Opening reads headers
/// only.
class Checkpoint {
 public:
  using Tensors = std::map<std::string, StoredTensor, std::less<>>;

  explicit Checkpoint(const std::filesystem::path& folder);

  const Tensors& tensors() const { return tensors_; }

  /// Takes what has been read out of resident memory. It stays readable.
  void release() const {
    for (const MappedFile& file : files_) MappedFile::release(file.bytes());
  }

 private:
  Tensors map_file(const std::filesystem::path& path);
  void map_shards(const std::filesystem::path& index);

  std::vector<MappedFile> files_;
  Tensors tensors_;
};

}  // namespace assay
