#include "text/tokenizer/post_processor.h"

#include <string>

#include "text/tokenizer/steps.h"

namespace assay::tokenizing {
namespace {

Frame read_template(const Field& step, int vocabulary_size) {
  Frame frame;
  int texts = 0;
  for (const Field& item : step["single"].items()) {
    if (!item["Sequence"].is_null()) {
      ++texts;
      continue;
    }
    const Field ids = step["special_tokens"][item["SpecialToken"]["id"].text()]["ids"];
    if (ids.is_null()) ids.reject("missing, though the template uses this token");
    for (const Field& id : ids.items()) {
      if (id.integer(0) >= vocabulary_size) id.reject("is past the end of the vocabulary");
      (texts == 0 ? frame.before : frame.after).push_back(id.integer(0));
    }
  }
  if (texts != 1) step["single"].reject("must hold the text exactly once");
  return frame;
}

}  // namespace

Frame read_post_processor(const Field& stage, int vocabulary_size) {
  Frame frame;
  for (const Field& step : steps_of(stage, "processors")) {
    const std::string type = step["type"].text();
    if (type == "TemplateProcessing") {
      if (!frame.before.empty() || !frame.after.empty()) {
        step.reject("a second template is not supported");
      }
      frame = read_template(step, vocabulary_size);
    } else if (type != "ByteLevel") {  // ByteLevel adjusts offsets only.
      step["type"].unsupported("ByteLevel and TemplateProcessing");
    }
  }
  return frame;
}

}  // namespace assay::tokenizing
