#include "evidence/ascend.h"

#include <fmt/format.h>

#include <cstdint>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>
#include <utility>

#include "base/spelling.h"
#include "evidence/log_path.h"
#include "evidence/schema/value.h"
#include "text/jinja/strings.h"

namespace assay {
namespace {

using schema::describe;

/// A record and its flaws so far. Rules see only sound values, so one cause gives one flaw.
class Review {
 public:
  explicit Review(const Json& record) : record_(record), flaws_(ascend_schema().check(record)) {
    for (const Flaw& flaw : flaws_) flawed_.insert(flaw.pointer);
  }

  /// Null if the value is missing or flawed. An array may be sound while its items are not.
  const Json* sound(const std::string& pointer) const {
    const Json::json_pointer path(pointer);
    return !flawed_.contains(pointer) && record_.contains(path) ? &record_[path] : nullptr;
  }

  /// Visits the sound numbers, strings and booleans at or below `pointer`, with their own pointers.
  template <class Visit>
  void for_each_sound_leaf(const std::string& pointer, const Visit& visit) const {
    const Json* value = sound(pointer);
    if (value == nullptr) return;
    if (!value->is_structured()) return visit(pointer, *value);
    for (const auto& part : value->items()) {
      for_each_sound_leaf((Json::json_pointer(pointer) / part.key()).to_string(), visit);
    }
  }

  void reject(const std::string& pointer, std::string message) {
    flawed_.insert(pointer);
    flaws_.push_back({pointer, std::move(message)});
  }

  Flaws flaws() && { return std::move(flaws_); }

 private:
  const Json& record_;
  Flaws flaws_;
  std::set<std::string> flawed_;
};

/// The toolkit refuses 1.0 for an integer, which JSON Schema takes.
void check_integers_are_plain(Review& review) {
  for (const char* field :
       {"/hardware", "/workload/prompts", "/workload/max_concurrency", "/workload/warmup_runs",
        "/workload/recorded_runs", "/results/successful", "/results/failed"}) {
    review.for_each_sound_leaf(field, [&](const std::string& pointer, const Json& value) {
      if (!value.is_number_float()) return;
      review.reject(pointer, "expected an integer below 2^64 with no point or exponent, got " +
                                 describe(value));
    });
  }
}

bool is_blank(std::string_view text) {
  return valid_utf8_size(text) == text.size() && jinja::strip(text, jinja::Ends::kBoth).empty();
}

/// White space is Python's. The toolkit does not look at the token counts.
void check_text_is_not_blank(Review& review) {
  review.for_each_sound_leaf("", [&](const std::string& pointer, const Json& value) {
    if (pointer == "/workload/input_tokens" || pointer == "/workload/output_tokens") return;
    if (value.is_string() && is_blank(value.get_ref<const std::string&>())) {
      review.reject(pointer, "expected more than white space, got " + describe(value));
    }
  });
}

void check_devices(Review& review) {
  const Json* npu_count = review.sound("/hardware/npu_count");
  if (npu_count == nullptr) return;
  const auto count = npu_count->get<std::uint64_t>();

  const Json* parallel = review.sound("/hardware/tensor_parallel");
  if (parallel != nullptr && parallel->get<std::uint64_t>() > count) {
    review.reject("/hardware/tensor_parallel", fmt::format("expected at most npu_count, {}, got {}",
                                                           count, describe(*parallel)));
  }
  const Json* ids = review.sound("/hardware/device_ids");
  if (ids != nullptr && ids->size() != count) {
    review.reject("/hardware/device_ids", fmt::format("expected as many as npu_count, {}, got {}",
                                                      count, count_of(ids->size(), "item")));
  }
}

void check_requests_add_up(Review& review) {
  const Json* prompts = review.sound("/workload/prompts");
  const Json* successful = review.sound("/results/successful");
  const Json* failed = review.sound("/results/failed");
  if (prompts == nullptr || successful == nullptr || failed == nullptr) return;
  using schema::Number;  // A sum of 64-bit integers could wrap around to the right answer.
  if (successful->get<Number>() + failed->get<Number>() == prompts->get<Number>()) return;
  review.reject(
      "/results/successful",
      fmt::format("expected successful + failed to equal workload.prompts, {}, got {} + {}",
                  describe(*prompts), describe(*successful), describe(*failed)));
}

void check_memory_rises(Review& review) {
  const Json* earlier = nullptr;
  std::string_view earlier_stage;
  for (const std::string_view stage : {"idle_mib", "loaded_mib", "peak_mib"}) {
    const std::string pointer = fmt::format("/results/hbm/{}", stage);
    const Json* used = review.sound(pointer);
    if (used == nullptr) continue;
    if (earlier != nullptr && used->get<double>() < earlier->get<double>()) {
      review.reject(pointer, fmt::format("expected at least {}, {}, got {}", earlier_stage,
                                         describe(*earlier), describe(*used)));
    }
    earlier = used;
    earlier_stage = stage;
  }
}

void check_logs_exist(Review& review, const std::filesystem::path& folder) {
  review.for_each_sound_leaf("/raw_logs", [&](const std::string& pointer, const Json& log) {
    const auto& path = log.get_ref<const std::string&>();
    if (path.starts_with("https://")) return;
    if (const auto problem = log_path_problem(folder, path)) review.reject(pointer, *problem);
  });
}

}  // namespace

const Schema& ascend_schema() {
  static const Schema kSchema(parse_json(
#include "ascend.schema.json.inc"
      , "ascend.schema.json"));
  return kSchema;
}

Flaws check_ascend_record(const Json& record, const std::filesystem::path& folder) {
  Review review(record);
  check_integers_are_plain(review);
  check_text_is_not_blank(review);
  check_devices(review);
  check_requests_add_up(review);
  check_memory_rises(review);
  check_logs_exist(review, folder);
  return std::move(review).flaws();
}

}  // namespace assay
