#include "checkpoint/ledger.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"

namespace assay {
namespace {

constexpr std::size_t kFaultsShown = 16;

bool same_extents(const Ledger::Shape& first, const Ledger::Shape& second) {
  constexpr auto kCounted = std::views::filter([](std::size_t extent) { return extent != 1; });
  return std::ranges::equal(first | kCounted, second | kCounted);
}

std::string one_of(std::span<const std::string_view> names) {
  if (names.size() == 1) return std::string(names.front());
  return fmt::format("{} or {}", fmt::join(names.first(names.size() - 1), ", "), names.back());
}

/// "model.layers.7.mlp" becomes "model.layers..mlp".
std::string without_layer(std::string name) {
  for (std::size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
    const std::size_t end = name.find_first_not_of("0123456789", dot + 1);
    if (end != name.npos && name[end] == '.') return name.erase(dot + 1, end - dot - 1);
  }
  return name;
}

}  // namespace

void refuse_listing(std::string_view heading, std::vector<std::string> faults) {
  if (faults.size() > kFaultsShown) {
    faults[kFaultsShown] = fmt::format("and {} more", faults.size() - kFaultsShown);
    faults.resize(kFaultsShown + 1);
  }
  refuse("{}:\n  {}", heading, fmt::join(faults, "\n  "));
}

const StoredTensor* Ledger::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

bool Ledger::has_module(const std::string& module) const {
  const std::string prefix = module + '.';
  const auto first = tensors_.lower_bound(prefix);
  return first != tensors_.end() && first->first.starts_with(prefix);
}

const StoredTensor* Ledger::take(const std::string& name, const Dtypes& dtypes,
                                 const Shape& shape) {
  const StoredTensor* tensor = find(name);
  if (tensor == nullptr) {
    fault(name, "is missing");
  } else if (std::ranges::count(dtypes, tensor->dtype) == 0) {
    fault(name, fmt::format("is {}, not {}", tensor->dtype, one_of(dtypes)));
  } else if (!same_extents(tensor->shape, shape)) {
    fault(name, fmt::format("has shape {:.80}, not {}", fmt::format("{}", tensor->shape), shape));
  } else {
    accounted_.insert(tensor);
    return tensor;
  }
  return nullptr;
}

void Ledger::fault(const std::string& name, const std::string& problem) {
  accounted_.insert(find(name));
  faults_.add(name, problem);
}

void Ledger::note(const std::string& name, const std::string& remark) {
  accounted_.insert(find(name));
  notes_.add(name, remark);
}

std::vector<const StoredTensor*> Ledger::remaining() const {
  std::vector<const StoredTensor*> tensors;
  for (const auto& [name, tensor] : tensors_) {
    if (!accounted_.contains(&tensor)) tensors.push_back(&tensor);
  }
  return tensors;
}

void Ledger::Remarks::add(const std::string& name, const std::string& text) {
  const auto [entry, first] = index_.emplace(without_layer(name) + text, remarks_.size());
  if (first) remarks_.push_back({fmt::format("'{:.200}' {}", name, text)});
  remarks_[entry->second].names.insert(name);
}

std::vector<std::string> Ledger::Remarks::lines() const {
  std::vector<std::string> lines;
  lines.reserve(remarks_.size());
  for (const auto& [line, names] : remarks_) {
    lines.push_back(names.size() == 1 ? line
                                      : fmt::format("{} (in {} layers)", line, names.size()));
  }
  return lines;
}

}  // namespace assay
