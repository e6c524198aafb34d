#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/json.h"
#include "measure/wording.h"

namespace assay {

/// In rising order of gravity: a candidate's verdict is the gravest of its budgets'.
enum class Verdict { kPass, kInconclusive, kFail };

std::string_view name_of(Verdict verdict);

/// A row of the one table that flags, records and reports all read.
struct Budget {
  const char* name;    ///< Its flag, and its key in a record. Starts with "max" or "min".
  const char* figure;  ///< What it bounds: a pointer into a record's `results.paired`.
  const char* label;
  Style style;
  const char* unit;
  std::optional<double> usual;
  double most;  ///< That makes sense as a limit; the least is 0.
  const char* help;
  const char* remedy;  ///< What narrows the figure's interval.

  bool is_maximum() const { return std::string_view(name).starts_with("max"); }
  bool needs_gsm8k() const { return std::string_view(figure).starts_with("/gsm8k/"); }

  /// Such as "at most 5%", with every digit that was typed.
  std::string describe(double limit) const {
    const double shown = style == as_share ? 100 * limit : limit;
    return fmt::format("{} {:.12g}{}", is_maximum() ? "at most" : "at least", shown, unit);
  }

  /// Passes if the whole interval is within the limit, and fails if none of it is.
  Verdict judge(Estimate estimate, double limit) const;

  /// Unbounded if the record lacks the figure.
  Estimate estimate_in(const Json& record) const;
};

std::span<const Budget> budgets();

/// An end that is infinite is stored as null.
Json to_json(Estimate estimate);
Estimate to_estimate(const Json& json);

}  // namespace assay
