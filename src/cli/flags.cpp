#include "cli/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdint>

#include "base/spelling.h"

namespace assay::cli {
namespace {

/// What messages call a flag.
std::string first_name(const std::string& names) { return "--" + names.substr(0, names.find(',')); }

std::string spellings(const std::string& names) {
  std::vector<std::string> all;
  for (std::string name : CLI::detail::split(names, ',')) {
    all.push_back((name.size() == 1 ? "-" : "--") + name);
    for (char& letter : name) letter = letter == '_' ? '-' : letter == '-' ? '_' : letter;
    if (name.find_first_of("_-") != name.npos) all.push_back("--" + name);
  }
  return fmt::to_string(fmt::join(all, ","));
}

}  // namespace

// The library would read "010" as octal, and "" as no value.
template <class Number>
Number parse_number(const std::string& text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse("'{}' is not {}", text, std::is_integral_v<Number> ? "a whole number" : "a number");
  }
  return value;
}
template float parse_number(const std::string&);
template double parse_number(const std::string&);
template std::int64_t parse_number(const std::string&);

Flags::Flags(const std::string& command, const std::string& summary)
    : app_(std::make_unique<CLI::App>(summary, command)) {
  app_->allow_extras();
}

Flags::~Flags() = default;

void Flags::toggle(const std::string& name, bool& target, const std::string& help) {
  app_->add_flag(spellings(name), target, help);
}

// The library's own check would stop at the first that is missing.
void Flags::require(const std::string& name) {
  CLI::Option& option = *app_->get_option(required_.emplace_back(first_name(name)));
  option.type_name(option.get_type_name() + " REQUIRED");
}

template <class T>
void Flags::required(const std::string& name, T& target, const std::string& help) {
  parsed(name, [&target](const std::string& text) { target = text; }, help);
  require(name);
}
template void Flags::required(const std::string&, std::string&, const std::string&);
template void Flags::required(const std::string&, std::optional<std::string>&, const std::string&);

template <class T>
void Flags::optional(const std::string& name, std::optional<T>& target, const std::string& help) {
  if constexpr (std::is_same_v<T, std::string>) {
    parsed(name, [&target](const std::string& text) { target = text; }, help);
  } else {
    parsed(
        name, [&target](const std::string& text) { target = parse_number<T>(text); }, help,
        "NUMBER");
  }
}
template void Flags::optional(const std::string&, std::optional<std::string>&, const std::string&);
template void Flags::optional(const std::string&, std::optional<float>&, const std::string&);
template void Flags::optional(const std::string&, std::optional<std::int64_t>&, const std::string&);

void Flags::repeated(const std::string& name, std::vector<std::string>& target,
                     const std::string& help) {
  each(name, [&target](const std::string& text) { target.push_back(text); }, help);
}

template <class T>
void Flags::bounded(const std::string& name, T& target, int low, int high,
                    const std::string& help) {
  const auto parse = [&target, low, high](const std::string& text) {
    const auto value = parse_number<std::int64_t>(text);
    if (value < low || value > high) refuse("{} is outside the range {} to {}", value, low, high);
    target = static_cast<int>(value);
  };
  parsed(name, parse, help, "NUMBER");
}
template void Flags::bounded(const std::string&, int&, int, int, const std::string&);
template void Flags::bounded(const std::string&, std::optional<int>&, int, int, const std::string&);

template <class T>
void Flags::real(const std::string& name, T& target, double low, double high,
                 const std::string& help) {
  const auto parse = [&target, low, high](const std::string& text) {
    const auto value = parse_number<double>(text);
    const bool within = value >= low && value <= high;  // False for NaN.
    if (!within) refuse("{} is outside the range {} to {}", value, low, high);
    target = value;
  };
  parsed(name, parse, help, "NUMBER");
}
template void Flags::real(const std::string&, double&, double, double, const std::string&);
template void Flags::real(const std::string&, std::optional<double>&, double, double,
                          const std::string&);

void Flags::choice(const std::string& name, std::string& target, std::vector<std::string> choices,
                   const std::string& help) {
  const std::string placeholder = fmt::to_string(fmt::join(choices, "|"));
  const auto parse = [&target, choices = std::move(choices)](const std::string& text) {
    const auto found =
        std::ranges::find_if(choices, [&](const auto& it) { return same_letters(it, text); });
    if (found == choices.end()) {
      refuse("{} is not offered; choose from {}", in_quotes(text), fmt::join(choices, ", "));
    }
    target = *found;
  };
  parsed(name, parse, help, placeholder);
}

void Flags::parsed(const std::string& name, Parse parse, const std::string& help,
                   const std::string& placeholder) {
  const auto collect = [this, flag = first_name(name),
                        parse = std::move(parse)](const std::string& text) {
    if (const std::vector<std::string>& all = app_->get_option(flag)->results(); all.size() > 1) {
      faults_.add("{}: given {} times, as '{}'; keep one", flag, all.size(),
                  fmt::join(all, "' and '"));
    }
    faults_.attempt(flag, [&] { parse(text); });
  };
  app_->add_option_function<std::string>(spellings(name), collect, help)
      ->type_name(placeholder)
      ->take_last();
}

// The library's own lists would read "[INST]" as a list that holds "INST".
void Flags::each(const std::string& name, Parse parse, const std::string& help) {
  const auto collect = [this, flag = first_name(name),
                        parse = std::move(parse)](const std::string& text) {
    faults_.attempt(flag, [&] { parse(text); });
  };
  app_->add_option_function<std::string>(spellings(name), collect, help)->trigger_on_parse();
}

void Flags::words(const std::string& name, Parse parse, const std::string& help,
                  const std::string& placeholder) {
  const auto collect = [this, flag = first_name(name),
                        parse = std::move(parse)](const std::vector<std::string>& all) {
    for (const std::string& text : all) faults_.attempt(flag, [&] { parse(text); });
  };
  app_->add_option_function<std::vector<std::string>>(spellings(name), collect, help)
      ->type_name(placeholder);
}

void Flags::refused(const std::string& name, const std::string& reason) {
  const auto collect = [this, flag = first_name(name), reason](const CLI::results_t&) {
    faults_.add("{}: {}", flag, reason);
    return true;
  };
  app_->add_option(spellings(name), collect)->expected(0, -1)->allow_extra_args()->group("");
}

void Flags::excluded_by(const std::string& name, const std::string& reason,
                        const std::function<void()>& declare) {
  const std::size_t before = app_->get_options().size();
  declare();
  const std::vector<CLI::Option*> all = app_->get_options();
  for (std::size_t i = before; i < all.size(); ++i) {
    exclusions_.push_back({all[i]->get_name(), first_name(name), reason});
  }
}

// Help is printed before any flag's target is set.
void Flags::footer(const std::string& name,
                   std::function<std::string(const std::optional<std::string>&)> text) {
  app_->footer([option = app_->get_option("--" + name), text = std::move(text)] {
    return text(option->empty() ? std::nullopt : std::optional(option->results().back()));
  });
}

bool Flags::parse(std::vector<std::string> arguments) {
  std::ranges::reverse(arguments);  // As the library wants them.
  try {
    app_->parse(arguments);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app_->help());
    return false;
  } catch (const CLI::ParseError& error) {
    refuse("{}; see --help", error.what());
  }
  if (const std::vector<std::string> unknown = app_->remaining(); !unknown.empty()) {
    faults_.add("unknown arguments: {}; see --help", fmt::join(unknown, " "));
  }
  for (const std::string& name : required_) {
    if (app_->count(name) == 0) faults_.add("{} is required; see --help", name);
  }
  for (const auto& [flag, by, reason] : exclusions_) {
    if (app_->count(flag) > 0 && app_->count(by) > 0) faults_.add("{}: {}", flag, reason);
  }
  if (!faults_.empty() && judge_) judge_(faults_);
  faults_.refuse_if_any();
  return true;
}

}  // namespace assay::cli
