#pragma once

#include <list>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "backend/batch.h"

namespace assay {

/// The pages that one sequence holds.
struct PageTable {
  std::vector<PageId> pages;
  int tokens = 0;  ///< Positions that are computed, or will be by the current step.

  /// Positions that are still free in the last page.
  int room() const { return static_cast<int>(pages.size()) * kPageTokens - tokens; }
};

struct PageCopy {
  PageId from = 0;
  PageId to = 0;
};

/// Hands out the pages of the key-value cache and remembers the tokens in each, as a tree in which
/// a page's parent holds the positions before it. Sequences share full pages; a page that matches
/// in part is copied, so every page has one writer.
///
/// Tokens enter the tree when they are scheduled, and are pending until the step is committed.
class PageCache {
 public:
  struct Options {
    int capacity = 0;
    int retained = 0;  ///< With more unused pages than this, evict rather than touch new memory.
    bool share = true;
  };

  /// The longest cached prefix of some tokens. Valid until the cache changes.
  struct Match {
    std::vector<PageId> full_pages;
    PageId partial_page = 0;
    int partial_tokens = 0;  ///< Computed, and so ready to be copied.
    int pending_tokens = 0;  ///< More tokens that could be copied after the current step.
  };

  explicit PageCache(Options options);
  PageCache(const PageCache&) = delete;
  PageCache& operator=(const PageCache&) = delete;

  /// Pages that no table holds.
  int available() const;

  Match match(std::span<const Token> tokens) const;

  /// How many available pages it takes to grow `match` to `tokens` positions.
  int pages_needed(const Match& match, int tokens) const;

  /// Starts a table from `match`, and adds to `copies` what must be copied before the next forward
  /// pass. The table must be extended in the same step, and a page must be available for that.
  PageTable adopt(Match match, std::vector<PageCopy>& copies);

  /// Appends as many of `tokens` as there are pages for, and returns how many.
  int extend(PageTable& table, std::span<const Token> tokens);

  /// Notes that the positions from `first` on have been computed.
  void commit(PageTable& table, int first);

  /// Empties `table`. Its pages stay cached, except those with pending tokens.
  void release(PageTable& table);

 private:
  static constexpr PageId kNone = -1;

  struct Page {
    PageId parent = kNone;
    std::vector<Token> tokens;
    int computed = 0;  ///< The rest of `tokens` is pending.
    int holders = 0;
    PageId twin = kNone;  ///< An equal page, which takes this one's place after the step.
    std::list<PageId>::iterator place_in_unused;
  };

  /// A page's place in the tree. In this order siblings are adjacent, and the sibling that shares
  /// the most with some tokens is next to where those would be inserted.
  struct Key {
    PageId parent;
    std::span<const Token> tokens;
    PageId page;
    bool operator<(const Key& other) const;
  };

  Key key_of(PageId id) const { return {pages_[id].parent, pages_[id].tokens, id}; }
  std::optional<PageId> find_extension(const Key& key) const;
  void match_partly(const Key& key, Match& match) const;

  PageId allocate(PageId parent);
  void write(PageId id, std::span<const Token> tokens);
  void hold(PageId id);
  void drop(PageId id);
  bool worth_keeping(PageId id) const;
  void evict(PageId id);
  void discard(PageId id);

  Options options_;
  std::vector<Page> pages_;  ///< Those that have ever been handed out.
  std::set<Key> tree_;
  std::vector<PageId> free_;
  /// Cached but not held, least recently used first. Whoever holds a page holds its ancestors and
  /// drops them after it, so the first is always a leaf.
  std::list<PageId> unused_;
};

}  // namespace assay
