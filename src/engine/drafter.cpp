#include "engine/drafter.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

namespace assay {
namespace {

constexpr int kLatestOccurrences = 24;
constexpr int kLongestMatch = 32;
constexpr int kLongestSkip = 12;  // An edit leaves out at most this many tokens of what it copies.

// Fitted to SmolLM2's replies. Against them, "none of these" has a vote of weight 1.
constexpr double kOneTokenWeight = 0.16;
constexpr double kPromptLengthPower = 1.3;
constexpr double kOutputLengthPower = 1;
constexpr double kResumingFactor = 3;
constexpr double kCrowdPower = 0.35;  // A common token says less about what follows it.
constexpr double kLearningRate = 0.3;
constexpr double kMostLogTrust = 6;

}  // namespace

std::vector<Token> Drafter::draft(std::span<const Token> tokens, int most, double price) {
  for (const Token token : tokens.subspan(text_.size())) {
    if (std::ssize(text_) >= prompt_tokens_) learn(token);
    append(token);
  }

  // A token is worth drafting if it raises the step's expected tokens for their cost.
  double expected = 1;
  double cost = 1;
  double chance = 1;
  int cursor = cursor_;
  for (int left = std::min(most, kLongestDraft); left > 0; --left) {
    const Guess next = guess(cursor);
    chance *= next.chance;
    if (chance * cost <= price * expected) break;
    expected += chance;
    cost += price;
    text_.push_back(text_[next.source]);
    cursor = next.source + 1;
  }
  std::vector<Token> draft(text_.begin() + std::ssize(tokens), text_.end());
  text_.resize(tokens.size());
  return draft;
}

void Drafter::append(Token token) {
  int& latest = latest_.try_emplace(token, kNowhere).first->second;
  earlier_.push_back(std::exchange(latest, static_cast<int>(text_.size())));
  text_.push_back(token);
}

/// Marks the guess for a token, whether or not it was drafted.
void Drafter::learn(Token next) {
  const auto [source, chance] = guess(cursor_);
  if (source == kNowhere) return;
  const double surprise = (text_[source] == next ? 1 : 0) - chance;
  log_trust_ = std::clamp(log_trust_ + kLearningRate * surprise, -kMostLogTrust, kMostLogTrust);

  double heaviest = 0;
  for (const Vote& vote : votes_) {
    if (text_[vote.source] != next || vote.weight <= heaviest) continue;
    heaviest = vote.weight;
    if (match_length(vote.source) > 1) cursor_ = vote.source + 1;
  }
}

Drafter::Guess Drafter::guess(int cursor) {
  collect_votes(cursor);
  if (votes_.empty()) return {};
  const Vote best = std::ranges::max(votes_, {}, &Vote::weight);
  double agreeing = 0;
  double total = std::pow(votes_.size(), kCrowdPower) * std::exp(-log_trust_);
  for (const auto [source, weight] : votes_) {
    total += weight;
    if (text_[source] == text_[best.source]) agreeing += weight;
  }
  return {best.source, agreeing / total};
}

void Drafter::collect_votes(int cursor) {
  votes_.clear();
  const int size = static_cast<int>(text_.size());
  const auto vote = [&](int source, double factor) {
    const double power = source < prompt_tokens_ ? kPromptLengthPower : kOutputLengthPower;
    votes_.push_back({source, factor * kOneTokenWeight * std::pow(match_length(source), power)});
  };

  const int resumed_end = cursor == kNowhere ? kNowhere : std::min(cursor + kLongestSkip + 1, size);
  for (int source = cursor; source < resumed_end; ++source) {
    if (text_[source - 1] == text_.back()) vote(source, kResumingFactor);
  }
  int position = latest_.at(text_.back());
  for (int i = 0; i < kLatestOccurrences && position != kNowhere; ++i) {
    const int source = position + 1;
    if (source < size && (source < cursor || source >= resumed_end)) vote(source, 1);
    position = earlier_[position];
  }
}

/// How many of the tokens before `source` are also the last of the text.
int Drafter::match_length(int source) const {
  const auto last = text_.rbegin();
  const auto end = last + std::min(source, kLongestMatch);
  return static_cast<int>(std::mismatch(last, end, text_.rend() - source).first - last);
}

}  // namespace assay
