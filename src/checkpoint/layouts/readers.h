#pragma once

#include "base/faults.h"
#include "base/field.h"
#include "checkpoint/layouts/quantization.h"

namespace assay {

// One for each family of writers. They go on after a fault, and their result is then of no use.

Quantization read_awq(const Field& section, Faults& faults);
Quantization read_compressed_tensors(const Field& section, Faults& faults);
Quantization read_fp8(const Field& section, Faults& faults);
Quantization read_gptq(const Field& section, Faults& faults);
Quantization read_modelopt(const Field& section, Faults& faults);

/// GPTQ's two versions have tensors of the same shapes, and readers differ in whether `section` or
/// the `file` beside it wins. So the two must agree.
void require_one_gptq_version(const Field& section, const Field& file);

}  // namespace assay
