#include "engine/page_cache.h"

#include <algorithm>
#include <compare>
#include <iterator>
#include <ranges>
#include <utility>

#include "base/arithmetic.h"

namespace assay {
namespace {

int common_length(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

std::span<const Token> at_most(std::size_t count, std::span<const Token> tokens) {
  return tokens.first(std::min(count, tokens.size()));
}

}  // namespace

bool PageCache::Key::operator<(const Key& other) const {
  if (parent != other.parent) return parent < other.parent;
  const auto order = std::lexicographical_compare_three_way(
      tokens.begin(), tokens.end(), other.tokens.begin(), other.tokens.end());
  return std::is_eq(order) ? page < other.page : std::is_lt(order);
}

PageCache::PageCache(Options options) : options_(options) {}

int PageCache::available() const {
  return options_.capacity - static_cast<int>(pages_.size() - free_.size() - unused_.size());
}

PageCache::Match PageCache::match(std::span<const Token> tokens) const {
  Match match;
  for (PageId parent = kNone;; tokens = tokens.subspan(kPageTokens)) {
    const Key key{parent, at_most(kPageTokens, tokens), kNone};
    const auto page = key.tokens.size() == kPageTokens ? find_extension(key) : std::nullopt;
    if (!page) {
      match_partly(key, match);
      return match;
    }
    parent = match.full_pages.emplace_back(*page);
  }
}

/// A child of `key.parent` that starts with all of `key.tokens`.
std::optional<PageId> PageCache::find_extension(const Key& key) const {
  const auto next = tree_.lower_bound(key);
  if (next == tree_.end() || next->parent != key.parent) return std::nullopt;
  if (common_length(next->tokens, key.tokens) < std::ssize(key.tokens)) return std::nullopt;
  return next->page;
}

void PageCache::match_partly(const Key& key, Match& match) const {
  int longest = 0;
  const auto consider = [&](const Key& neighbour) {
    if (neighbour.parent != key.parent) return;
    const int common = common_length(neighbour.tokens, key.tokens);
    const int computed = std::min(common, pages_[neighbour.page].computed);
    longest = std::max(longest, common);
    if (computed <= match.partial_tokens) return;
    match.partial_page = neighbour.page;
    match.partial_tokens = computed;
  };
  const auto next = tree_.lower_bound(key);
  if (next != tree_.begin()) consider(*std::prev(next));
  if (next != tree_.end()) consider(*next);
  match.pending_tokens = longest - match.partial_tokens;
}

int PageCache::pages_needed(const Match& match, int tokens) const {
  const auto held = [&](PageId id) { return pages_[id].holders > 0; };
  return static_cast<int>(divide_up(tokens, kPageTokens)) -
         static_cast<int>(std::ranges::count_if(match.full_pages, held));
}

PageTable PageCache::adopt(Match match, std::vector<PageCopy>& copies) {
  PageTable table{.pages = std::move(match.full_pages)};
  table.tokens = static_cast<int>(table.pages.size()) * kPageTokens + match.partial_tokens;
  for (const PageId id : table.pages) hold(id);
  if (match.partial_tokens == 0) return table;

  const PageId source = match.partial_page;
  const Page original = pages_[source];
  // The next turn of a conversation continues its last page in place.
  if (original.holders == 0 && original.computed == match.partial_tokens) evict(source);
  const PageId id = table.pages.emplace_back(allocate(original.parent));
  if (id != source) copies.push_back({source, id});
  write(id, at_most(match.partial_tokens, original.tokens));
  pages_[id].computed = match.partial_tokens;
  return table;
}

int PageCache::extend(PageTable& table, std::span<const Token> tokens) {
  const int before = table.tokens;
  while (!tokens.empty()) {
    const int offset = table.tokens % kPageTokens;
    if (offset == 0) {
      if (available() == 0) break;
      PageId parent = table.pages.empty() ? kNone : table.pages.back();
      if (parent != kNone && pages_[parent].twin != kNone) parent = pages_[parent].twin;
      table.pages.push_back(allocate(parent));
    }
    const auto piece = at_most(kPageTokens - offset, tokens);
    write(table.pages.back(), piece);
    table.tokens += static_cast<int>(piece.size());
    tokens = tokens.subspan(piece.size());
  }
  return table.tokens - before;
}

void PageCache::commit(PageTable& table, int first) {
  for (PageId& id : std::span(table.pages).subspan(first / kPageTokens)) {
    Page& page = pages_[id];
    page.computed = static_cast<int>(page.tokens.size());
    if (page.twin != kNone) discard(std::exchange(id, page.twin));
  }
}

void PageCache::release(PageTable& table) {
  for (const PageId id : table.pages | std::views::reverse) {
    if (pages_[id].twin != kNone) drop(pages_[id].twin);
    drop(id);
  }
  table = {};
}

PageId PageCache::allocate(PageId parent) {
  if (free_.empty()) {
    if (std::ssize(pages_) == options_.capacity || std::ssize(unused_) > options_.retained) {
      evict(unused_.front());
    } else {
      free_.push_back(static_cast<PageId>(pages_.size()));
      pages_.emplace_back();
    }
  }
  const PageId id = free_.back();
  free_.pop_back();
  pages_[id] = {.parent = parent, .holders = 1};
  return id;
}

void PageCache::write(PageId id, std::span<const Token> tokens) {
  Page& page = pages_[id];
  tree_.erase(key_of(id));
  page.tokens.insert(page.tokens.end(), tokens.begin(), tokens.end());
  if (!options_.share) return;
  // Two equal full pages would split what follows them between two subtrees.
  if (page.tokens.size() == kPageTokens) {
    page.twin = find_extension({page.parent, page.tokens, kNone}).value_or(kNone);
  }
  if (page.twin == kNone) {
    tree_.insert(key_of(id));
  } else {
    hold(page.twin);
  }
}

void PageCache::hold(PageId id) {
  if (pages_[id].holders++ == 0) unused_.erase(pages_[id].place_in_unused);
}

void PageCache::drop(PageId id) {
  if (--pages_[id].holders > 0) return;
  if (worth_keeping(id)) {
    pages_[id].place_in_unused = unused_.insert(unused_.end(), id);
  } else {
    discard(id);
  }
}

/// Whether a page is computed, and holds something that no sibling does.
bool PageCache::worth_keeping(PageId id) const {
  const Page& page = pages_[id];
  if (!options_.share || page.computed < std::ssize(page.tokens)) return false;
  const auto covers = [&](const Key& other) {
    return other.parent == page.parent && pages_[other.page].computed >= page.computed &&
           common_length(other.tokens, page.tokens) == page.computed;
  };
  const auto self = tree_.find(key_of(id));
  if (self != tree_.begin() && covers(*std::prev(self))) return false;
  return std::next(self) == tree_.end() || !covers(*std::next(self));
}

void PageCache::evict(PageId id) {
  unused_.erase(pages_[id].place_in_unused);
  discard(id);
}

void PageCache::discard(PageId id) {
  tree_.erase(key_of(id));
  free_.push_back(id);
}

}  // namespace assay
