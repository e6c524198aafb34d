#pragma once

#include <optional>
#include <string>

#include "evidence/audit.h"

// The checks of a record that need its model, which is a folder or a hub name.

namespace assay {

/// How the model's files differ from a record's `artifact.files`, which must be sound.
Flaws check_weights(const Json& listed, const std::string& model_dir);

/// Whether a valid record's recipe and flags give its plan. Reads no weights, and needs no room for
/// them.
Flaws check_plan(const Evidence& evidence, const std::string& model_dir);

/// Whether the quality parts of the record's trial and of its baseline's give the same bits again,
/// on the record's instruction set. It must have passed its audit and the two checks above.
Flaws replay(const Audit& audit, const std::string& model_dir,
             const std::optional<std::string>& baseline_dir, int threads);

}  // namespace assay
