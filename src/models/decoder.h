#pragma once

#include <memory>

#include "models/architecture.h"
#include "models/decoder_config.h"

namespace assay {

/// The weights and forward pass that Llama, Qwen2 and Qwen3 share.
std::unique_ptr<const Architecture> decoder_architecture(DecoderConfig config);

}  // namespace assay
