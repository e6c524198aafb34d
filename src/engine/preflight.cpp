#include "engine/preflight.h"

#include <utility>

#include "base/mapped_file.h"

namespace assay {

Inspection::Inspection(const ModelOptions& options, Purpose purpose, Findings& findings)
    : draft(draft_plan(options, purpose, findings)) {
  if (draft.folder) {
    const std::filesystem::path& folder = *draft.folder;
    findings.faults.attempt(kModelFlag, [&] { generation = read_generation_config(folder); });
    if (draft.has_weights || is_present(folder / "tokenizer.json")) {
      findings.faults.attempt(kModelFlag, [&] { tokenizer = Tokenizer::load(folder); });
    }
  }
  if (options.model_dir && !tokenizer) {
    findings.unchecked.emplace_back("the tokenizer and chat template: tokenizer.json was not read");
  }
}

Preflight preflight(const ModelOptions& options) {
  Findings findings;
  Inspection found(options, Purpose::kRun, findings);
  findings.faults.refuse_if_any();
  return {std::move(found.draft.plan).value(), std::move(found.tokenizer).value(),
          std::move(found.generation), std::move(findings.notes)};
}

}  // namespace assay
