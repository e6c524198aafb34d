#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/faults.h"

namespace CLI {
class App;
}

namespace assay::cli {

/// Declares a command's flags. Each is taken with underscores and with dashes alike. A name may be
/// followed by others, as in "workspace,w". Targets must live until the command has run.
class Flags {
 public:
  static constexpr int kAny = std::numeric_limits<int>::max();

  /// `command` is as typed, such as "assay eval kl".
  Flags(const std::string& command, const std::string& summary);
  ~Flags();

  void toggle(const std::string& name, bool& target, const std::string& help);

  /// T is std::string or std::optional<std::string>.
  template <class T>
  void required(const std::string& name, T& target, const std::string& help);

  /// Makes a flag that is already declared required.
  void require(const std::string& name);

  /// T is std::string, float or std::int64_t.
  template <class T>
  void optional(const std::string& name, std::optional<T>& target, const std::string& help);

  void repeated(const std::string& name, std::vector<std::string>& target, const std::string& help);

  /// T is int or std::optional<int>.
  template <class T>
  void bounded(const std::string& name, T& target, int low, int high, const std::string& help);

  /// T is double or std::optional<double>. "inf" is taken if `high` is infinite.
  template <class T>
  void real(const std::string& name, T& target, double low, double high, const std::string& help);

  /// One of `choices`, in any letter case.
  void choice(const std::string& name, std::string& target, std::vector<std::string> choices,
              const std::string& help);

  /// Runs while arguments are parsed, and may refuse the value.
  using Parse = std::function<void(const std::string&)>;

  void parsed(const std::string& name, Parse parse, const std::string& help,
              const std::string& placeholder = "TEXT");

  /// May be given several times; calls keep the order of the command line.
  void each(const std::string& name, Parse parse, const std::string& help);

  /// Takes every word up to the next flag, one call for each.
  void words(const std::string& name, Parse parse, const std::string& help,
             const std::string& placeholder);

  /// Another program's flag, which is left out of the help and refused with `reason`.
  void refused(const std::string& name, const std::string& reason);

  /// The flags that `declare` adds are refused, with `reason`, beside the flag `name`.
  void excluded_by(const std::string& name, const std::string& reason,
                   const std::function<void()>& declare);

  /// Ends the help with a text that depends on the flag `name`, wherever that was given.
  void footer(const std::string& name,
              std::function<std::string(const std::optional<std::string>&)> text);

  /// If a flag is refused, `judge` runs in place of the command, and adds what else is wrong.
  void on_refusal(std::function<void(Faults&)> judge) { judge_ = std::move(judge); }

  /// Sets the targets, or prints the help and returns false. Refuses with every fault if any flag
  /// is unknown, missing or wrong.
  bool parse(std::vector<std::string> arguments);

 private:
  struct Exclusion {
    std::string flag;
    std::string by;
    std::string reason;
  };

  std::unique_ptr<CLI::App> app_;
  std::vector<std::string> required_;
  std::vector<Exclusion> exclusions_;
  Faults faults_;
  std::function<void(Faults&)> judge_;
};

/// A command's flags and what it does with them. Results go to standard output.
class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  virtual void run() = 0;
};

/// Refuses a text that is not wholly a number. Number is float, double or std::int64_t.
template <class Number>
Number parse_number(const std::string& text);

}  // namespace assay::cli
