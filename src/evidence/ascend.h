#pragma once

#include <filesystem>

#include "evidence/schema.h"

namespace assay {

/// The shape of a record under the Ascend toolkit's evidence contract 1.1.0.
const Schema& ascend_schema();

/// Every way in which a record breaks that contract: its schema, and the rules that its validator
/// adds. Logs are looked for from `folder`.
Flaws check_ascend_record(const Json& record, const std::filesystem::path& folder);

}  // namespace assay
