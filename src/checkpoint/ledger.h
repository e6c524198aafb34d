#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "checkpoint/checkpoint.h"

namespace assay {

/// Refuses with a heading and a list, which is cut short if it is long.
[[noreturn]] void refuse_listing(std::string_view heading, std::vector<std::string> faults);

/// Accounts for every tensor of a checkpoint: each is taken, passed over with a note, or a fault.
class Ledger {
 public:
  using Dtypes = std::vector<std::string_view>;
  using Shape = std::vector<std::size_t>;

  inline static const Dtypes kFloats{"BF16", "F16", "F32"};

  explicit Ledger(const Checkpoint& checkpoint) : tensors_(checkpoint.tensors()) {}

  /// Null if there is none.
  const StoredTensor* find(std::string_view name) const;
  bool has_module(const std::string& module) const;

  /// Null, and a fault, unless the tensor has one of these types and this shape. Dimensions of 1 do
  /// not count: writers disagree on whether a scalar is [], [1] or [1, 1].
  const StoredTensor* take(const std::string& name, const Dtypes& dtypes, const Shape& shape);

  /// These account for the tensor too. The text follows its name.
  void fault(const std::string& name, const std::string& problem);
  void note(const std::string& name, const std::string& remark);

  /// Those that nothing has accounted for.
  std::vector<const StoredTensor*> remaining() const;

  std::vector<std::string> faults() const { return faults_.lines(); }
  std::vector<std::string> notes() const { return notes_.lines(); }

 private:
  /// What is said of tensors, once for all the layers that it holds for.
  class Remarks {
   public:
    void add(const std::string& name, const std::string& text);
    std::vector<std::string> lines() const;

   private:
    struct Remark {
      std::string line;
      std::unordered_set<std::string> names;
    };
    std::vector<Remark> remarks_;
    std::map<std::string, std::size_t> index_;
  };

  const Checkpoint::Tensors& tensors_;
  std::unordered_set<const StoredTensor*> accounted_;
  Remarks faults_;
  Remarks notes_;
};

}  // namespace assay
