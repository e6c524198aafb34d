#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "models/model.h"

namespace assay::testing {

/// A model whose cache holds the tokens themselves. Logits are a hash of the whole context, read
/// back through the page table, so any fault in paging changes them.
class FakeModel : public Model {
 public:
  using Context = std::span<const Token>;
  using Script = std::function<Token(Context)>;

  explicit FakeModel(Limits limits) : limits_(limits), pages_(limits.cache_pages) {
    for (Page& page : pages_) page.fill(-1);
  }

  /// Says `reply` after any prompt of `prompt_tokens` tokens, and then repeats its last token.
  static Script replying(std::size_t prompt_tokens, std::vector<Token> reply) {
    return [prompt_tokens, reply = std::move(reply)](Context context) {
      return reply[std::min(context.size() - prompt_tokens, reply.size() - 1)];
    };
  }

  // Set these while no request is running. Any of them may throw.
  Script script;  ///< Names the next token, which is then certain at any usual temperature.
  std::function<void(Context, std::span<float>)> edit_logits;
  std::function<void(const Batch&)> before_forward;
  std::function<void()> before_copy;

  std::atomic<int> forward_calls = 0;
  std::atomic<int> logits_calls = 0;
  std::atomic<int> computed_tokens = 0;
  std::atomic<int> copied_pages = 0;

  /// Makes forward() block until resume(). Resume before destroying an engine.
  void pause() { set(paused_, true); }
  void resume() { set(paused_, false); }
  void wait_until_blocked() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return blocked_; });
  }

  int written_pages() const {
    return static_cast<int>(std::ranges::count_if(pages_, [](auto& p) { return p[0] != -1; }));
  }

  /// What forward() and logits() give for `context` when the paging is right.
  void fill_logits(Context context, std::span<float> row) const {
    std::uint64_t hash = 0;
    const auto stir = [&](std::uint64_t value) {
      hash = (hash ^ (hash >> 29) ^ value) * 0x9e3779b97f4a7c15 + 1;
    };
    for (const Token token : context) stir(token);
    for (float& logit : row) {
      stir(0);
      logit = static_cast<float>(hash >> 40) * 0x1p-21F;  // From 0 to 8.
    }
    if (script) row[script(context)] = 100;
    if (edit_logits) edit_logits(context, row);
  }

  Limits limits() const override { return limits_; }

  void forward(const Batch& batch) override {
    block_while_paused();
    ++forward_calls;
    if (before_forward) before_forward(batch);
    write(batch);
    outputs_.clear();
    for (const Segment& segment : batch.segments) {
      const int end = segment.position + segment.tokens;
      std::vector<Token> context;
      for (int position = 0; position < end; ++position) {
        context.push_back(slot(segment, position));
        if (position >= end - segment.outputs) outputs_.push_back(context);
      }
    }
  }

  std::span<float> logits(int first, int count) override {
    ++logits_calls;
    const std::size_t width = limits_.vocabulary;
    logits_.resize(count * width);
    for (int row = 0; row < count; ++row) {
      fill_logits(outputs_.at(first + row), std::span(logits_).subspan(row * width, width));
    }
    return logits_;
  }

  void copy_page(PageId from, PageId to) override {
    if (before_copy) before_copy();
    ++copied_pages;
    pages_.at(to) = pages_.at(from);
  }

 private:
  using Page = std::array<Token, kPageTokens>;

  Token& slot(const Segment& segment, int position) {
    const std::size_t index = position / kPageTokens;
    if (index >= segment.pages.size()) fail("position {} has no page", position);
    return pages_.at(segment.pages[index])[position % kPageTokens];
  }

  void write(const Batch& batch) {
    std::set<PageId> written;
    std::size_t next = 0;
    for (const Segment& segment : batch.segments) {
      const int end = segment.position + segment.tokens;
      if (end > limits_.context) fail("{} tokens overrun the context", end);
      for (int position = segment.position; position < end; ++position) {
        slot(segment, position) = batch.tokens.at(next++);
        if (position > segment.position && position % kPageTokens != 0) continue;
        const PageId page = segment.pages[position / kPageTokens];
        if (!written.insert(page).second) fail("page {} has two writers", page);
      }
    }
    computed_tokens += static_cast<int>(next);
  }

  void set(bool& flag, bool value) {
    const std::scoped_lock lock(mutex_);
    flag = value;
    changed_.notify_all();
  }

  void block_while_paused() {
    std::unique_lock lock(mutex_);
    blocked_ = paused_;
    changed_.notify_all();
    changed_.wait(lock, [&] { return !paused_; });
    blocked_ = false;
  }

  Limits limits_;
  std::vector<Page> pages_;
  std::vector<std::vector<Token>> outputs_;  ///< The context of each output of the last batch.
  std::vector<float> logits_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool paused_ = false;
  bool blocked_ = false;
};

}  // namespace assay::testing
